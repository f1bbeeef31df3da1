notebook: 01_data
dataset: Weather
