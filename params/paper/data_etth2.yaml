notebook: 01_data
dataset: ETTh2
