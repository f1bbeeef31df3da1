notebook: 04_alternative_similarities
dataset: synthetic
horizons: [24, 48]
