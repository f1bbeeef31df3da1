"""Training the reranker on futures: the listwise loss and the two phases (appendix C.2)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from whm_core.cache import Arrays, cached
from whm_core.retrieval.network import Lists, PairFeatures, Reranker
from whm_core.retrieval.search import top
from whm_core.training import Hardware, Schedule, seeded, train

_TEMPERATURE = 0.5


@dataclass(frozen=True, kw_only=True)
class Supervision:
    """A distance for every (query, candidate) pair, for each use that training has for one."""

    select: np.ndarray  # phase A learns from these, on the training queries
    judge: np.ndarray  # and chooses its epoch by these, on the validation queries
    refit: tuple[np.ndarray, np.ndarray]  # phase B learns from both sets of queries


def standardise(values: np.ndarray) -> np.ndarray:
    """Within each pool."""
    spread = np.maximum(values.std(axis=1, keepdims=True), 1e-6)
    return (values - values.mean(axis=1, keepdims=True)) / spread


def soft_targets(distance: np.ndarray) -> Tensor:
    """Equation 6."""
    return torch.softmax(torch.tensor(-standardise(distance) / _TEMPERATURE), dim=1)


def listwise_losses(
    model: Reranker,
    lessons: Sequence[tuple[PairFeatures, Tensor]],
    batch_size: int,
    hardware: Hardware,
) -> Iterator[Tensor]:
    """One epoch of equation 7: a shuffled pass over each set of queries in turn."""
    for features, targets in lessons:
        for rows in torch.randperm(len(features)).to(hardware.device).split(batch_size):
            scores = model(features[rows], hardware.dtype)
            yield torch.nn.functional.cross_entropy(scores, targets.index_select(0, rows))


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
    features = [
        PairFeatures(lists, hardware.device, reused=True) for lists in (training, validation)
    ]

    def run(distances: Sequence[np.ndarray], epochs: int, *, select: bool) -> tuple[Reranker, list]:
        targets = [soft_targets(distance).to(hardware.device) for distance in distances]
        lessons = list(zip(features, targets, strict=False))

        def validation_error() -> float:
            chosen = top(model.score(features[1]), k)
            return float(np.take_along_axis(supervision.judge, chosen, axis=1).mean(dtype=float))

        with seeded(seed):
            model = Reranker(training.width).to(hardware.device)
            return model, train(
                model,
                lambda epoch: listwise_losses(model, lessons, schedule.batch_size, hardware),
                replace(schedule, max_epochs=epochs),
                validate=validation_error if select else None,
            )

    selected, errors = run([supervision.select], schedule.max_epochs, select=True)
    refit, _ = run(supervision.refit, len(errors), select=False)
    flatten = torch.nn.utils.parameters_to_vector
    return {
        "selected": flatten(selected.parameters()).numpy(force=True),
        "refit": flatten(refit.parameters()).numpy(force=True),
        "errors": errors,
    }


def score_lists(weights: np.ndarray, lists: Lists, device: str) -> np.ndarray:
    with seeded(0):  # building a network draws numbers that the caller's stream must not lose
        model = Reranker(lists.width)
    torch.nn.utils.vector_to_parameters(torch.tensor(weights), model.parameters())
    return model.to(device).score(PairFeatures(lists, device, reused=False))
