notebook: 01_data
dataset: ETTh1
