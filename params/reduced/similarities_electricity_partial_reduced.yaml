# Some columns of the benchmark and one seed: never set beside the paper's figures.
notebook: 04_alternative_similarities
dataset: electricity_partial
horizons: [24, 48, 96]
seeds: [0]
max_epochs: 30
