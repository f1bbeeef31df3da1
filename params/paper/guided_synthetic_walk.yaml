# A control: on random walks there is no skill to be found.
notebook: 07_guided_retrieval
dataset: synthetic_walk
horizons: [24, 48, 96]
seeds: [0, 1, 2]
max_epochs: 30
max_windows: 200000
interval_horizon: 48
