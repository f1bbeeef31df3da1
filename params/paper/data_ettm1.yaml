notebook: 01_data
dataset: ETTm1
