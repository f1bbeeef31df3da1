# Not in the paper: where series that cannot be predicted land on its regime map.
notebook: 03_confirmatory_suite
dataset: synthetic_walk
horizons: [24, 48, 96]
seeds: [0, 1, 2]
max_epochs: 30
