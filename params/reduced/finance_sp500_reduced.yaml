# The transformers and ablations with one seed, contexts at M = 100, and pools up to 200.
notebook: 05_finance_case_study
dataset: SP500
horizons: [1, 5, 20]
max_epochs: 30
significance: paper  # blocks of 20 dates, and no resampling of seeds
gap_check_rows: 5  # the paper's check for gaps, whatever the horizon
max_windows: 100000
seeds: [0]
ablations:
  - full_context_m50
  - full_context_m100
  - full_context_m200
  - global_context_m100
risk_queries: 0
