# The time that PFRP's encoder and bank take to build.
notebook: 06_pfrp_comparison
dataset: Electricity
horizons: [96, 192, 336, 720]
seeds: [2021]
backbones: []
bank_size: null  # the release's
top_k: null
encoder_epochs: 80
ablations: []
rivals: []
as_retriever: false
