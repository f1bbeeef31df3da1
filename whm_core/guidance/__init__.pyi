from .chronos import ChronosGuide
from .guided import Guided
from .guides import NoChange
from .scenarios import Scenarios

__all__ = ["ChronosGuide", "Guided", "NoChange", "Scenarios"]
