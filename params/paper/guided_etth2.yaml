# Held out: it played no part in the design of the guided methods.
notebook: 07_guided_retrieval
dataset: ETTh2
horizons: [24, 48, 96]
seeds: [0, 1, 2]
max_epochs: 30
max_windows: 200000
interval_horizon: 48
chronos: true
