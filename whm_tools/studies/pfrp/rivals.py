"""Other forecasters, on PFRP's terms: its look-back, no calendar, and its training rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from whm_core.cache import Arrays, cached
from whm_core.errors import WhmError
from whm_core.guidance.guided import Guided
from whm_core.guidance.guides import Network, Ridge
from whm_core.guidance.scenarios import Scenarios
from whm_core.protocol.retriever import History
from whm_core.protocol.windows import Queries, pasts
from whm_core.retrieval.pattern import pattern_keys
from whm_core.studies.pfrp.bank import best_entries, by_cosine
from whm_core.studies.pfrp.forecaster import Forecaster, WindowBatches, learn, window_scores
from whm_core.studies.pfrp.target import Part, Target
from whm_core.training import Hardware, Schedule, fit_network, seeded, weights_of
from whm_core.workers import run_units
from whm_tools.studies.pfrp.recipes import as_task

_RATES = (1e-2, 1e-3, 1e-4)
_NEIGHBOURS = (1, 10, 20)  # RAFT's m
_SCALES = (4, 2, 1)
_PATHS = 50
Forecast = Callable[[Queries], np.ndarray]


class LevelFree:
    """The mean of a network and a ridge regression that are not told the series' level.

    Far ahead, a level draws a forecast back to the training mean, which a drifting series has left.
    """

    def __init__(self, network: Network, lookback: int) -> None:
        self._levels = [lookback, lookback + 1]  # the inputs that follow the past
        self._guides: list[Network | Ridge] = [network, Ridge()]

    def fit(
        self, inputs: np.ndarray, futures: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> Self:
        for guide in self._guides:
            guide.fit(self._without_levels(inputs), futures, sample_weight)
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return np.mean([g.predict(self._without_levels(inputs)) for g in self._guides], axis=0)

    def _without_levels(self, inputs: np.ndarray) -> np.ndarray:
        return np.delete(inputs, self._levels, axis=1)


def _fit_ours(history: History, most: int, precision: str, seed: int) -> dict[str, Forecast]:
    lookback = history.settings.lookback
    scenarios = Scenarios(lookback=lookback, max_windows=most, precision=precision).fit(
        history, seed
    )
    guide, level_free = (
        Guided(guide=choice, max_windows=most, precision=precision).forecaster(history, seed)
        for choice in (None, LevelFree(Network(precision=precision, seed=seed), lookback))
    )
    return {
        "scenarios": lambda queries: np.mean(scenarios(queries).paths, axis=1),  # type: ignore[arg-type]
        "guide": guide,
        "guide/level_free": level_free,
        "guide/averaged": lambda queries: (guide(queries) + level_free(queries)) / 2,
    }


def _score_ours(target: Target, horizon: int, most: int, precision: str, seed: int) -> pd.DataFrame:
    # These learn from all of a task's history, so here that ends with the training rows.
    split = target.train_end - 2 * horizon, target.train_end
    memory = 100 if target.observed.all() else most  # where there are gaps, guides learn from it
    task = as_task(target, horizon, split, k=_PATHS, memory_cap=memory, query_caps=(1, 1, 1))
    unit = target.values[: split[0]][target.observed[: split[0]]].std()

    def forecast(rule: Forecast, part: Part) -> np.ndarray:
        windows = target.windows(part, horizon)
        anchor, blank = windows + target.lookback, np.empty((len(windows), 0))
        channel = np.zeros_like(anchor)
        past = pasts(task.values, channel, anchor, target.lookback)
        queries = Queries(channel=channel, anchor=anchor, time=anchor, past=past, context=blank)
        changes = [rule(queries[start : start + 1024]) for start in range(0, len(queries), 1024)]
        return target.pasts[windows, -1:] + unit * np.concatenate(changes)

    return pd.concat(
        window_scores(target, horizon, name, seed, partial(forecast, rule))
        for name, rule in _fit_ours(task.history, most, precision, seed).items()
    )


def our_scores(
    target: Target,
    horizons: Sequence[int],
    *,
    max_windows: int,
    precision: str,
    seeds: Sequence[int],
    jobs: int | None,
) -> pd.DataFrame:
    """The mean path of Scenarios, and three guides."""
    units = [
        partial(_score_ours, target, horizon, max_windows, precision, seed)
        for horizon, seed in product(horizons, seeds)
    ]
    with target.caching():
        return pd.concat(run_units(units, jobs=jobs, label="Fitting guides"), ignore_index=True)


def no_change_scores(target: Target, horizons: Sequence[int]) -> pd.DataFrame:
    def no_change(horizon: int, part: Part) -> np.ndarray:
        return target.pasts[target.windows(part, horizon), -1:]

    return pd.concat(window_scores(target, h, "zero", 0, partial(no_change, h)) for h in horizons)


class Raft(nn.Module):
    """RAFT (Han et al. 2025) for one series: a linear map of the past and what it retrieves."""

    def __init__(self, lookback: int, horizon: int) -> None:
        super().__init__()
        self.own = nn.Linear(lookback, horizon)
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
            *(target, memory, horizon, max(_NEIGHBOURS)),
            span=target.lookback + horizon,  # so no window that starts under L + H steps away
        )
        for scale in _SCALES
    ]
    return {"index": [pool.index for pool in pools], "score": [pool.score for pool in pools]}


def retrieved_futures(target: Target, horizon: int, found: Arrays, m: int) -> np.ndarray:
    parts = []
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


@cached
def _train_raft(
    target: Target,
    horizon: int,
    retrieved: np.ndarray,
    schedule: Schedule,
    hardware: Hardware,
    seed: int,
) -> Arrays:
    """The best epoch on validation is kept, as for the others. RAFT's release keeps the last."""
    batches = WindowBatches(target, horizon, [retrieved], hardware.device)
    with seeded(seed):
        model = Raft(target.lookback, horizon).to(hardware.device)
        learn(model, batches, schedule, replayable=True)
    return {"weights": weights_of(model)}


def _score_raft(
    target: Target, schedule: Schedule, horizon: int, found: Arrays, rate: float, m: int, seed: int
) -> pd.DataFrame:
    retrieved = retrieved_futures(target, horizon, found, m)
    model, _ = fit_network(
        _train_raft,
        *(target, horizon, retrieved, replace(schedule, learning_rate=rate)),
        build=partial(Raft, target.lookback, horizon),
        seed=seed,
        precision="float32",
    )
    batches = WindowBatches(target, horizon, [retrieved], Hardware.detect().device)
    return Forecaster(model, batches, seed).scores("raft").assign(learning_rate=rate, neighbours=m)


def raft_scores(
    target: Target,
    horizons: Sequence[int],
    schedule: Schedule,
    *,
    seeds: Sequence[int],
    jobs: int | None,
) -> pd.DataFrame:
    """Each horizon's rate and m are chosen on validation with the first seed."""
    if min(*horizons, target.lookback // 2) < max(_SCALES):
        raise WhmError(
            "RAFT takes means of 4 steps, so it needs a horizon of 4 and a lookback of 8."
        )
    run = partial(run_units, jobs=jobs, label="Training RAFT")
    grid = list(product(horizons, _RATES, _NEIGHBOURS))
    with target.caching():
        found = run([partial(raft_neighbours, target, horizon) for horizon in horizons])

        def unit(horizon: int, rate: float, m: int, seed: int) -> Callable[[], pd.DataFrame]:
            neighbours = found[horizons.index(horizon)]
            return partial(_score_raft, target, schedule, horizon, neighbours, rate, m, seed)

        tried = dict(zip(grid, run([unit(*one, seeds[0]) for one in grid]), strict=True))
        errors = {one: scores["validation_mse"].iloc[0] for one, scores in tried.items()}
        best = [min((one for one in grid if one[0] == h), key=errors.__getitem__) for h in horizons]
        others = run([unit(*one, seed) for one, seed in product(best, seeds[1:])])
    return pd.concat([*(tried[one] for one in best), *others], ignore_index=True)
