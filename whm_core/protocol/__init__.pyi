from .asking import retrieve
from .retriever import Guide, History, Neighbours, Retriever
from .settings import Settings, settings_for
from .task import Task, make_task
from .windows import Queries, Windows, admissible, context_features, futures, pasts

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
    "context_features",
    "futures",
    "make_task",
    "pasts",
    "retrieve",
    "settings_for",
]
