"""The built-in retrievers, under the names that result tables use."""

from dataclasses import dataclass, replace

from whm_core.cache import Arrays, cached, caching_allowed
from whm_core.errors import check_choice
from whm_core.guidance.guided import Guided
from whm_core.guidance.scenarios import Scenarios
from whm_core.protocol.retriever import Retriever, retrieve
from whm_core.protocol.task import Task
from whm_core.retrieval import rules
from whm_core.retrieval.pattern import CandidatePrior, Pattern
from whm_core.retrieval.reranker import Learned
from whm_core.retrieval.rules import SarafMatched
from whm_core.studies.experiment import score_neighbours
from whm_core.training import Hardware, Schedule


def paper_learned(*, max_epochs: int, precision: str, select_k: int | None = None) -> Learned:
    return Learned(schedule=Schedule(max_epochs=max_epochs), precision=precision, select_k=select_k)


def paper_methods(
    *names: str, max_epochs: int = 30, precision: str = "auto", select_k: int | None = None
) -> dict[str, Retriever]:
    """The named retrievers, or all of them."""
    learned = paper_learned(max_epochs=max_epochs, precision=precision, select_k=select_k)
    methods: dict[str, Retriever] = {
        "pattern": Pattern(),
        "prior": CandidatePrior(),
        "learned": learned,
        "shuffled": replace(learned, shuffled=True),
        "raw_cosine": rules.RAW_COSINE,
        "anchored_l2": rules.ANCHORED_L2,
        "anchored_l2_in_pool": rules.AnchoredL2InPool(),
        "spectral": rules.SPECTRAL,
        "saraf": SarafMatched(),
        "pattern_context": rules.PatternContext(),
    }
    for name in names:
        check_choice("paper method", name, methods)
    return {name: methods[name] for name in names or methods}


def guided_methods(*, max_windows: int = 200_000, precision: str = "auto") -> dict[str, Retriever]:
    return {
        "guided": Guided(max_windows=max_windows, precision=precision),
        "guided_in_pool": Guided(in_pool=True, max_windows=max_windows, precision=precision),
        "scenarios": Scenarios(max_windows=max_windows, precision=precision),
    }


def null_methods() -> dict[str, Retriever]:
    return {"query_blind": rules.QueryBlind(), "query_blind_spread": rules.QueryBlind(spread=True)}


@dataclass(frozen=True, kw_only=True)
class Effort:
    """How long the built-in methods train. The defaults are those of the full runs."""

    max_epochs: int = 30
    max_windows: int = 200_000
    precision: str = "auto"

    def methods(self) -> dict[str, Retriever]:
        paper = paper_methods(max_epochs=self.max_epochs, precision=self.precision)
        guided = guided_methods(max_windows=self.max_windows, precision=self.precision)
        return paper | guided | null_methods()

    def cut_for(self, name: str) -> dict[str, int]:
        """The limits on a method that are not those of the full runs, for a table to state."""
        method, full = self.methods()[name], Effort()
        if isinstance(method, Learned) and self.max_epochs != full.max_epochs:
            return {"max_epochs": self.max_epochs}
        if hasattr(method, "max_windows") and self.max_windows != full.max_windows:
            return {"max_windows": self.max_windows}
        return {}


def built_in_scores(task: Task, name: str, effort: Effort, seed: int) -> Arrays:
    """The scores of a built-in method, which are cached whole, so that a repeat costs nothing."""
    with caching_allowed(task.settings.cache):
        return _built_in_scores(task, name, effort, Hardware.detect(effort.precision), seed)


@cached
def _built_in_scores(
    task: Task, name: str, effort: Effort, hardware: Hardware, seed: int
) -> Arrays:
    return score_neighbours(task, retrieve(effort.methods()[name], task, seed))
