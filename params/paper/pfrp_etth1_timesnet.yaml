# PFRP's benchmark, with TimesNet.
notebook: 06_pfrp_comparison
dataset: ETTh1
horizons: [96, 192, 336, 720]
seeds: [2021]
backbones: [timesnet]
variants: [pfrp, pfrp_as_released]  # in the release, training windows retrieve their own futures
bank_size: null  # the release's, as are each backbone's settings
top_k: null
encoder_epochs: 80
max_epochs: 30
ablations: []
rivals: []
max_windows: 200000
as_retriever: false
heavy: true
