notebook: 02_mechanism_study
dataset: synthetic
max_epochs: 2
