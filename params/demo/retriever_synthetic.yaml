notebook: 08_your_retriever
dataset: synthetic
grid: {yours: {half_life: [6, 24, 96]}}
