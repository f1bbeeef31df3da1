from .audit import NotAudited, leak_audit
from .bootstrap import Paired, block_indices, paired_bootstrap
from .comparisons import (
    CANDIDATE_PAIR,
    DRAW,
    QUERY_PAIR,
    compare,
    diagnose_regimes,
    select,
    truth_check,
    with_seeds_resampled,
)
from .metrics import analog_mse, crps, forecast_mse
from .summary import fact_rows, full_names, over_seeds, per_seed, summarise

__all__ = [
    "CANDIDATE_PAIR",
    "DRAW",
    "QUERY_PAIR",
    "NotAudited",
    "Paired",
    "analog_mse",
    "block_indices",
    "compare",
    "crps",
    "diagnose_regimes",
    "fact_rows",
    "forecast_mse",
    "full_names",
    "leak_audit",
    "over_seeds",
    "paired_bootstrap",
    "per_seed",
    "select",
    "summarise",
    "truth_check",
    "with_seeds_resampled",
]
