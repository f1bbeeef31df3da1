notebook: 04_alternative_similarities
dataset: ETTh1
horizons: [24, 48, 96]
seeds: [0, 1, 2]
max_epochs: 30
significance: paper  # blocks of ten anchors, and no resampling of seeds
protocol: mechanism  # the authors' code, where it departs from their text
