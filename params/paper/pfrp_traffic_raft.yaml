# RAFT on PFRP's benchmark.
notebook: 06_pfrp_comparison
dataset: Traffic
horizons: [96, 192, 336, 720]
seeds: [2021]
backbones: []
max_epochs: 30
ablations: []
rivals: [raft]
as_retriever: false
