from .experiment import evaluate, make_tasks, thinned, varied, worked_example
from .methods import Effort, guided_methods, null_methods, paper_methods

__all__ = [
    "Effort",
    "evaluate",
    "guided_methods",
    "make_tasks",
    "null_methods",
    "paper_methods",
    "thinned",
    "varied",
    "worked_example",
]
