notebook: 08_your_retriever
dataset: synthetic
