"""Training the reranker on futures: the listwise loss and the two phases (appendix C.2)."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from whm_core.cache import Arrays, cached
from whm_core.retrieval.network import Lists, PairFeatures, Reranker
from whm_core.retrieval.search import top
from whm_core.stepping import Lesson
from whm_core.training import Hardware, Schedule, restored, select_and_refit

_TEMPERATURE = 0.5


@dataclass(frozen=True, kw_only=True)
class Supervision:
    """A distance for every (query, candidate) pair, for each use that training has for one."""

    select: np.ndarray  # phase A learns from these, on the training queries
    judge: np.ndarray  # and chooses its epoch by these, on the validation queries
    refit: tuple[np.ndarray, np.ndarray]  # phase B learns from both sets of queries
    # The validation queries' and memory's futures, to choose the epoch by ForecastMSE instead.
    judge_futures: tuple[np.ndarray, np.ndarray] | None = None


def standardise(values: np.ndarray, real: np.ndarray | bool = True) -> np.ndarray:
    """Within each pool, over its real candidates."""
    spread = np.maximum(values.std(axis=1, keepdims=True, where=real), 1e-6)
    return (values - values.mean(axis=1, keepdims=True, where=real)) / spread


def soft_targets(distance: np.ndarray, similarity: np.ndarray) -> Tensor:
    """Equation 6. The places that pad a short pool get no weight."""
    targets = torch.empty(distance.shape)
    for start in range(0, len(distance), 4096):
        rows = slice(start, start + 4096)
        real = np.isfinite(similarity[rows])
        logits = -standardise(distance[rows], True if real.all() else real) / _TEMPERATURE
        targets[rows] = torch.softmax(torch.tensor(np.where(real, logits, -np.inf)), dim=1)
    return targets


def listwise_lesson(features: PairFeatures, targets: Tensor, hardware: Hardware) -> Lesson:
    """Equation 7."""
    targets = targets.to(hardware.device)

    def loss(model: Reranker, rows: Tensor) -> Tensor:
        scores = features.mask(model(features[rows], hardware.dtype), rows)
        return torch.nn.functional.cross_entropy(scores, targets.index_select(0, rows))

    return Lesson(len(features), loss, replayable=True)


@cached
def train_reranker(
    training: Lists,
    validation: Lists,
    supervision: Supervision,
    k: int,
    schedule: Schedule,
    hardware: Hardware,
    seed: int,
) -> Arrays:
    """The weights of the "selected" and the "refit" network, and the validation "errors"."""
    sets = training, validation
    features = [PairFeatures(lists, hardware.device, reused=True) for lists in sets]

    def lesson(number: int, distance: np.ndarray) -> Lesson:
        targets = soft_targets(distance, sets[number].similarity)
        return listwise_lesson(features[number], targets, hardware)

    def validation_error(model: Reranker) -> float:
        chosen = top(model.score(features[1]), k)
        if supervision.judge_futures is None:
            return float(np.take_along_axis(supervision.judge, chosen, axis=1).mean(dtype=float))
        truth, known = supervision.judge_futures
        forecast = known[np.take_along_axis(validation.index, chosen, axis=1)].mean(axis=1)
        return float(np.square(forecast - truth).mean(dtype=float))

    refit = [lesson(number, distance) for number, distance in enumerate(supervision.refit)]
    select = (
        refit[0] if supervision.select is supervision.refit[0] else lesson(0, supervision.select)
    )
    return select_and_refit(
        lambda: Reranker(training.width).to(hardware.device),
        select,
        validation_error,
        refit,
        schedule,
        seed,
    )


def score_lists(weights: np.ndarray, lists: Lists, device: str) -> np.ndarray:
    model = restored(partial(Reranker, lists.width), weights).to(device)
    return model.score(PairFeatures(lists, device, reused=False))
