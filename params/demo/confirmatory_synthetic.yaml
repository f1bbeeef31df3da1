notebook: 03_confirmatory_suite
dataset: synthetic
horizons: [24, 48]
