notebook: 04_alternative_similarities
dataset: Electricity
horizons: [24, 48, 96]
seeds: [0, 1, 2, 3, 4]
max_epochs: 30
significance: paper  # blocks of ten anchors, and no resampling of seeds
