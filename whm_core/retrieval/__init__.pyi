from .pattern import CandidatePrior, Pattern, pattern_keys, pattern_pool, rerank
from .reranker import Learned
from .rules import stationarity
from .search import Index, Pool

__all__ = [
    "CandidatePrior",
    "Index",
    "Learned",
    "Pattern",
    "Pool",
    "pattern_keys",
    "pattern_pool",
    "rerank",
    "stationarity",
]
