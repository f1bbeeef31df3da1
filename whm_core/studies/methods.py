"""The paper's retrievers, under the names that result tables use."""

from whm_core.protocol.retriever import Retriever
from whm_core.retrieval import similarity
from whm_core.retrieval.learned import Learned
from whm_core.retrieval.pattern import Pattern
from whm_core.retrieval.prior import CandidatePrior
from whm_core.retrieval.saraf import SarafMatched
from whm_core.training import Schedule


def paper_methods(
    *names: str, max_epochs: int = 30, precision: str = "auto"
) -> dict[str, Retriever]:
    """The named retrievers, or all of them."""
    schedule = Schedule(max_epochs=max_epochs)
    methods: dict[str, Retriever] = {
        "pattern": Pattern(),
        "prior": CandidatePrior(),
        "learned": Learned(schedule=schedule, precision=precision),
        "shuffled": Learned(shuffled=True, schedule=schedule, precision=precision),
        "raw_cosine": similarity.RAW_COSINE,
        "anchored_l2": similarity.ANCHORED_L2,
        "anchored_l2_in_pool": similarity.AnchoredL2InPool(),
        "spectral": similarity.SPECTRAL,
        "saraf": SarafMatched(),
        "pattern_context": similarity.PatternContext(),
    }
    return {name: methods[name] for name in names or methods}
