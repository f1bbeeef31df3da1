notebook: 06_pfrp_comparison
dataset: synthetic
