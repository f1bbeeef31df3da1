notebook: 01_data
dataset: synthetic
