from . import own_methods, plots, tables
from .claims import GAIN_RULE, ledger
from .display import bullets, csv_bytes, formatted, latex, regime_sentence, verdict, with_decimals
from .guided import guide_scores, race
from .mechanism import Handcrafted, PriorResidual, oracle_scores
from .names import METRIC_LABELS, label
from .tables import beside_paper, leaderboard, published, published_regime_points, values

__all__ = [
    "GAIN_RULE",
    "METRIC_LABELS",
    "Handcrafted",
    "PriorResidual",
    "beside_paper",
    "bullets",
    "csv_bytes",
    "formatted",
    "guide_scores",
    "label",
    "latex",
    "leaderboard",
    "ledger",
    "oracle_scores",
    "own_methods",
    "plots",
    "published",
    "published_regime_points",
    "race",
    "regime_sentence",
    "tables",
    "values",
    "verdict",
    "with_decimals",
]
