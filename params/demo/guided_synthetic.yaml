notebook: 07_guided_retrieval
dataset: synthetic
max_windows: 8000
interval_queries: 400
max_epochs: 2
