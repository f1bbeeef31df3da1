# PFRP's encoder as a retriever, under the first paper's protocol.
notebook: 06_pfrp_comparison
dataset: Weather
horizons: [24, 48, 96]
seeds: [0, 1, 2]
backbones: []
encoder_epochs: 80
max_epochs: 30
ablations: []
rivals: []
max_windows: 200000
as_retriever: true
protocol: mechanism  # the first paper's code, where it departs from its text
keep_sentinels: true  # the first paper treats 81 readings of -9999 as data
