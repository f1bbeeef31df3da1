notebook: 01_data
dataset: Electricity
