from .retriever import Guide, History, Neighbours, Retriever, retrieve
from .settings import Settings, settings_for
from .task import Task, build_task, make_task
from .windows import (
    Queries,
    Windows,
    admissible,
    context_features,
    futures,
    mean_squared_difference,
    pasts,
)

__all__ = [
    "Guide",
    "History",
    "Neighbours",
    "Queries",
    "Retriever",
    "Settings",
    "Task",
    "Windows",
    "admissible",
    "build_task",
    "context_features",
    "futures",
    "make_task",
    "mean_squared_difference",
    "pasts",
    "retrieve",
    "settings_for",
]
