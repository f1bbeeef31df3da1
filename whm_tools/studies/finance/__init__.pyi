from . import tables
from .forecasters import aggregation_scores, direct_scores
from .retrievers import (
    HandcraftedKernel,
    Quietest,
    finance_learned,
    finance_scores,
    search_pools,
    train_rerankers,
)
from .risk import risk_scores, risk_task, rival_risk_scores
from .task import ablation_task, cross_stock_task, prepare, same_stock_task

__all__ = [
    "HandcraftedKernel",
    "Quietest",
    "ablation_task",
    "aggregation_scores",
    "cross_stock_task",
    "direct_scores",
    "finance_learned",
    "finance_scores",
    "prepare",
    "risk_scores",
    "risk_task",
    "rival_risk_scores",
    "same_stock_task",
    "search_pools",
    "tables",
    "train_rerankers",
]
