notebook: 05_finance_case_study
dataset: synthetic_market
