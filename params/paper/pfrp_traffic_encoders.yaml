# The costly ablations: DTW, and the two large encoders.
notebook: 06_pfrp_comparison
dataset: Traffic
horizons: [96, 192, 336, 720]
seeds: [2021]
backbones: [sparsetsf]
variants: [pfrp_as_released]  # as the published ablations have it
bank_size: null  # the release's, as are each backbone's settings
top_k: null
encoder_epochs: 80
max_epochs: 30
ablations: [by_dtw, patchtst_encoder, timesnet_encoder]
rivals: []
max_windows: 200000
as_retriever: false
heavy: true
