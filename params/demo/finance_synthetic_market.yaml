notebook: 05_finance_case_study
dataset: synthetic_market
direct_models: [linear, mlp, dlinear]
ablations: [global_context_m100]
max_epochs: 1
