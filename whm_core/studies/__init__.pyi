from .experiment import evaluate, make_tasks, thinned, worked_example
from .methods import guided_methods, paper_methods

__all__ = ["evaluate", "guided_methods", "make_tasks", "paper_methods", "thinned", "worked_example"]
