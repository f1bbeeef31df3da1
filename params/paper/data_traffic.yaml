notebook: 01_data
dataset: Traffic
