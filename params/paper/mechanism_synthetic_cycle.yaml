# Not in the paper: its diagnosis, tried on cycles and walks whose truth is known.
notebook: 02_mechanism_study
dataset: synthetic_cycle
horizons: [48]
seeds: [0, 1, 2]
max_epochs: 30
truth_draws: 10
