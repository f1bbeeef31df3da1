# PFRP's benchmark, with its two small backbones.
notebook: 06_pfrp_comparison
dataset: Traffic
horizons: [96, 192, 336, 720]
seeds: [2021]
backbones: [dlinear, sparsetsf]
variants: [pfrp, pfrp_as_released]  # in the release, training windows retrieve their own futures
bank_size: null  # the release's, as are each backbone's settings
top_k: null
encoder_epochs: 80
max_epochs: 30
ablations:
  - unmasked
  - short_exclusion
  - raw_fusion
  - no_confidence_gate
  - no_output_gate
  - no_gates
  - no_backbone
  - by_mse
  - by_pearson
  - lookback_positives
  - forecasting_encoder
  - bank_size_250
  - bank_size_500
  - bank_size_2000
  - top_k_5
  - top_k_50
  - top_k_100
rivals: [ours]
max_windows: 200000
as_retriever: false
