"""RAFT (Han et al. 2025) for one series: retrieval at three scales, and a linear model on top."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from whm_core.cache import Arrays, cached
from whm_core.retrieval.pattern import pattern_keys
from whm_core.studies.pfrp.entries import best_entries, by_cosine
from whm_core.studies.pfrp.learning import Feed, learn
from whm_core.studies.pfrp.target import LOOKBACK, Target
from whm_core.training import Hardware, Schedule, restored

RATES = (1e-2, 1e-3, 1e-4)
NEIGHBOURS = (1, 10, 20)  # the paper's m
_SCALES = (4, 2, 1)


class Raft(nn.Module):
    def __init__(self, horizon: int) -> None:
        super().__init__()
        self.own = nn.Linear(LOOKBACK, horizon)
        # One map of the three retrieved futures, end to end, is the sum of a map of each.
        self.retrieved = nn.Linear(sum(horizon // scale for scale in _SCALES), horizon)
        self.mix = nn.Linear(2 * horizon, horizon)

    def forward(self, past: Tensor, retrieved: Tensor) -> Tensor:
        last = past[:, -1:]
        return self.mix(torch.hstack([self.own(past - last), self.retrieved(retrieved)])) + last


def _coarse(rows: np.ndarray, scale: int) -> np.ndarray:
    """Means of blocks, less the last of them."""
    blocks = rows[:, : rows.shape[1] // scale * scale].reshape(len(rows), -1, scale).mean(axis=2)
    return blocks - blocks[:, -1:]


@cached
def raft_neighbours(target: Target, horizon: int) -> Arrays:
    """The "index" and "score" of every window's best training windows, at each scale."""
    memory = target.windows("train", horizon)
    pools = [
        best_entries(
            by_cosine(pattern_keys(_coarse(target.pasts, scale)), memory),
            *(target, memory, horizon, max(NEIGHBOURS)),
            span=LOOKBACK + horizon,  # so no window that starts under L + H steps away
        )
        for scale in _SCALES
    ]
    return {"index": [pool.index for pool in pools], "score": [pool.score for pool in pools]}


def retrieved_futures(target: Target, horizon: int, m: int) -> np.ndarray:
    found, parts = raft_neighbours(target, horizon), []
    for scale, index, score in zip(_SCALES, found["index"], found["score"], strict=True):
        futures = _coarse(target.futures(horizon)[target.windows("train", horizon)], scale)
        weights = (torch.tensor(score[:, :m]) / 0.1).softmax(dim=1)
        parts.append(
            nn.functional.embedding_bag(
                torch.tensor(index[:, :m]),
                torch.tensor(futures),
                mode="sum",
                per_sample_weights=weights,
            )
        )
    return torch.hstack(parts).numpy()


def fit_raft(
    target: Target, horizon: int, m: int, schedule: Schedule, seed: int
) -> tuple[nn.Module, Feed]:
    """The best epoch on validation is kept, as for the others. RAFT's release keeps the last."""
    hardware, retrieved = Hardware.detect("float32"), retrieved_futures(target, horizon, m)
    weights = _train_raft(target, horizon, retrieved, schedule, hardware, seed)["weights"]
    model = restored(partial(Raft, horizon), weights).to(hardware.device)
    return model, Feed(target, horizon, [retrieved], hardware.device)


@cached
def _train_raft(
    target: Target,
    horizon: int,
    retrieved: np.ndarray,
    schedule: Schedule,
    hardware: Hardware,
    seed: int,
) -> Arrays:
    feed = Feed(target, horizon, [retrieved], hardware.device)
    return learn(partial(Raft, horizon), feed, schedule, seed)
