from .parameters import (
    Confirmatory,
    Data,
    Finance,
    GuidedRetrieval,
    Mechanism,
    Pfrp,
    Report,
    Similarities,
    YourData,
    YourRetriever,
)
from .record import Run
from .shipped import outputs_dir

__all__ = [
    "Confirmatory",
    "Data",
    "Finance",
    "GuidedRetrieval",
    "Mechanism",
    "Pfrp",
    "Report",
    "Run",
    "Similarities",
    "YourData",
    "YourRetriever",
    "outputs_dir",
]
