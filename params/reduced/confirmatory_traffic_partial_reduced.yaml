# Some columns of the benchmark and one seed: never set beside the paper's figures.
notebook: 03_confirmatory_suite
dataset: traffic_partial
horizons: [24, 48, 96]
seeds: [0]
max_epochs: 30
cross_channel: true
