from .chronos import ChronosGuide
from .guided import Guided
from .guides import NoChange
from .scenarios import LearnedRelevance, Scenarios

__all__ = ["ChronosGuide", "Guided", "LearnedRelevance", "NoChange", "Scenarios"]
