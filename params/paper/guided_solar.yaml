# Beyond the paper, on its queries and memory.
notebook: 07_guided_retrieval
dataset: Solar
horizons: [24, 48, 96]
seeds: [0, 1, 2, 3, 4]
max_epochs: 30
max_windows: 200000
interval_horizon: 48
chronos: true
chronos_2: true  # about seven minutes on one core
