# Beyond the paper, on its queries and memory.
notebook: 07_guided_retrieval
dataset: Weather
horizons: [24, 48, 96]
seeds: [0, 1, 2]
max_epochs: 30
protocol: mechanism  # the authors' code, where it departs from their text
keep_sentinels: true  # the paper treats 81 readings of -9999 as data
max_windows: 200000
interval_horizon: 48
chronos: true
chronos_2: true  # about seven minutes on one core
