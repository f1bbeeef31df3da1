# PFRP's benchmark, with its two small backbones.
notebook: 06_pfrp_comparison
dataset: ETTm2
horizons: [96, 192, 336, 720]
seeds: [2021]
backbones: [dlinear, sparsetsf]
variants: [pfrp, pfrp_as_released]  # in the release, training windows retrieve their own futures
bank_size: null  # the release's, as are each backbone's settings
top_k: null
encoder_epochs: 80
max_epochs: 30
ablations: []
rivals: [ours]
max_windows: 200000
as_retriever: false
