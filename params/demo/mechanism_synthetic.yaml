notebook: 02_mechanism_study
dataset: synthetic
