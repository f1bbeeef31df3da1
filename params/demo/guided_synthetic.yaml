notebook: 07_guided_retrieval
dataset: synthetic
