from .audit import leak_audit
from .bootstrap import block_indices, paired_bootstrap
from .comparisons import compare, select, with_seeds_resampled
from .metrics import analog_mse, crps, forecast_mse
from .regimes import diagnose_regimes, truth_check
from .summary import fact_rows, full_names, per_seed, summarise

__all__ = [
    "analog_mse",
    "block_indices",
    "compare",
    "crps",
    "diagnose_regimes",
    "fact_rows",
    "forecast_mse",
    "full_names",
    "leak_audit",
    "paired_bootstrap",
    "per_seed",
    "select",
    "summarise",
    "truth_check",
    "with_seeds_resampled",
]
