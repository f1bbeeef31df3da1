from . import tables
from .benchmark import (
    forecaster_scores,
    load_benchmark,
    metrics,
    overhead,
    periodicity,
    rival_scores,
    seed_means,
)
from .recipes import fit_recipe
from .release import Ablation, Method, ReleaseSettings

__all__ = [
    "Ablation",
    "Method",
    "ReleaseSettings",
    "fit_recipe",
    "forecaster_scores",
    "load_benchmark",
    "metrics",
    "overhead",
    "periodicity",
    "rival_scores",
    "seed_means",
    "tables",
]
