from .network import Reranker, pair_features, paper_network
from .pattern import CandidatePrior, Pattern, pattern_keys, pattern_pool, rerank
from .reranker import FittedReranker, Learned, soft_targets
from .rules import QueryBlind, stationarity
from .search import Index, Pool, top

__all__ = [
    "CandidatePrior",
    "FittedReranker",
    "Index",
    "Learned",
    "Pattern",
    "Pool",
    "QueryBlind",
    "Reranker",
    "pair_features",
    "paper_network",
    "pattern_keys",
    "pattern_pool",
    "rerank",
    "soft_targets",
    "stationarity",
    "top",
]
