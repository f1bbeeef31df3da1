notebook: 01_data
dataset: Solar
