# Tables 9, 10 and 18, and risk. The transformers and ablations are in finance_sp500_complete.
notebook: 05_finance_case_study
dataset: SP500
horizons: [1, 5, 20]
max_epochs: 30
significance: paper  # blocks of 20 dates, and no resampling of seeds
gap_check_rows: 5  # the paper's check for gaps, whatever the horizon
max_windows: 100000
seeds: [0, 1, 2]
direct_models: [linear, mlp, mlp_local, dlinear]
ablations: []
risk_queries: 20000
