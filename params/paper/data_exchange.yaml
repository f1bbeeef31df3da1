notebook: 01_data
dataset: Exchange
