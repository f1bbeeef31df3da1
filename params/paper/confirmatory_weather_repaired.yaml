# Not in the paper: does Weather's regime survive repairing its -9999 readings?
notebook: 03_confirmatory_suite
dataset: Weather
horizons: [24, 48, 96]
seeds: [0, 1, 2]
max_epochs: 30
significance: paper  # blocks of ten anchors, and no resampling of seeds
protocol: mechanism  # the authors' code, where it departs from their text
