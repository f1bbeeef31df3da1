# All of the paper's finance study: the transformers and the ablations too.
notebook: 05_finance_case_study
dataset: SP500
horizons: [1, 5, 20]
max_epochs: 30
significance: paper  # blocks of 20 dates, and no resampling of seeds
gap_check_rows: 5  # the paper's check for gaps, whatever the horizon
max_windows: 100000
seeds: [0, 1, 2]
ablations:
  - full_context_m50
  - full_context_m100
  - full_context_m200
  - full_context_m500
  - full_context_m1000
  - global_context_m500
  - local_context_m500
risk_queries: 0
heavy: true
jobs: 1  # a pool of 1,000 needs several GB a worker
