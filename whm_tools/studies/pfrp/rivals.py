"""Other forecasters, on PFRP's terms: 96 steps of input, no calendar, and its training rows."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from whm_core.guidance.guided import Guided
from whm_core.guidance.guides import Network, Ridge
from whm_core.guidance.scenarios import Scenarios
from whm_core.protocol.retriever import History
from whm_core.protocol.windows import Queries, pasts
from whm_core.studies.pfrp.target import LOOKBACK, Part, Target
from whm_core.studies.pfrp.tasks import as_task
from whm_core.workers import run_units
from whm_tools.studies.pfrp import raft
from whm_tools.studies.pfrp.cookbook import Cookbook
from whm_tools.studies.pfrp.scoring import window_scores

_PATHS = 50
Forecast = Callable[[Queries], np.ndarray]


class LevelFree:
    """The mean of a network and a ridge regression that are not told the series' level.

    Far ahead, a level draws a forecast back to the training mean, which a drifting series has left.
    """

    def __init__(self, network: Network) -> None:
        self._guides: list[Network | Ridge] = [network, Ridge()]

    def fit(
        self, inputs: np.ndarray, futures: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> Self:
        for guide in self._guides:
            guide.fit(self._without_levels(inputs), futures, sample_weight)
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return np.mean([g.predict(self._without_levels(inputs)) for g in self._guides], axis=0)

    @staticmethod
    def _without_levels(inputs: np.ndarray) -> np.ndarray:
        return np.delete(inputs, [LOOKBACK, LOOKBACK + 1], axis=1)


def _fit_ours(history: History, most: int, precision: str, seed: int) -> dict[str, Forecast]:
    scenarios = Scenarios(lookback=LOOKBACK, max_windows=most, precision=precision).fit(
        history, seed
    )
    guide, level_free = (
        Guided(guide=choice, max_windows=most, precision=precision).forecaster(history, seed)
        for choice in (None, LevelFree(Network(precision=precision, seed=seed)))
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
    task = as_task(target, horizon, split, k=_PATHS, memory_cap=100, query_caps=(1, 1, 1))
    unit = target.values[: split[0]].std()

    def forecast(rule: Forecast, part: Part) -> np.ndarray:
        windows = target.windows(part, horizon)
        anchor, blank = windows + LOOKBACK, np.empty((len(windows), 0))
        channel = np.zeros_like(anchor)
        past = pasts(task.values, channel, anchor, LOOKBACK)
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
    return pd.concat(run_units(units, jobs=jobs, label="Fitting guides"), ignore_index=True)


def no_change_scores(target: Target, horizons: Sequence[int]) -> pd.DataFrame:
    def no_change(horizon: int, part: Part) -> np.ndarray:
        return target.pasts[target.windows(part, horizon), -1:]

    return pd.concat(window_scores(target, h, "zero", 0, partial(no_change, h)) for h in horizons)


def _score_raft(
    target: Target, horizon: int, cookbook: Cookbook, rate: float, m: int, seed: int
) -> pd.DataFrame:
    model, feed = raft.fit_raft(target, horizon, m, cookbook.schedule(learning_rate=rate), seed)
    scores = window_scores(target, horizon, "raft", seed, partial(feed.run, model))
    return scores.assign(learning_rate=rate, neighbours=m)


def raft_scores(
    target: Target,
    horizons: Sequence[int],
    cookbook: Cookbook,
    *,
    seeds: Sequence[int],
    jobs: int | None,
) -> pd.DataFrame:
    """Each horizon's rate and m are chosen on validation with the first seed."""
    run = partial(run_units, jobs=jobs, label="RAFT")
    run([partial(raft.raft_neighbours, target, horizon) for horizon in horizons])
    grid = list(product(horizons, raft.RATES, raft.NEIGHBOURS))
    tried = run(
        [partial(_score_raft, target, h, cookbook, rate, m, seeds[0]) for h, rate, m in grid]
    )
    errors = {
        one: scores["validation_mse"].iloc[0] for one, scores in zip(grid, tried, strict=True)
    }
    chosen = [min((one for one in grid if one[0] == h), key=errors.__getitem__) for h in horizons]
    units = [
        partial(_score_raft, target, h, cookbook, rate, m, seed)
        for (h, rate, m), seed in product(chosen, seeds)
    ]
    return pd.concat(run(units), ignore_index=True)
