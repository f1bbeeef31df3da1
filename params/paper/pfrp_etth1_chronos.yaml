# PFRP round a frozen large model. It needs the chronos extra.
notebook: 06_pfrp_comparison
dataset: ETTh1
horizons: [96]
seeds: [2021, 2022, 2023]
backbones: [chronos]
variants: [pfrp, pfrp_as_released]  # in the release, training windows retrieve their own futures
bank_size: null  # the release's, as are each backbone's settings
top_k: null
encoder_epochs: 80
max_epochs: 30
ablations: []
rivals: []
max_windows: 200000
as_retriever: false
