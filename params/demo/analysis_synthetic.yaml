notebook: 09_your_data
