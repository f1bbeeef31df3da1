"""Running forecasters on the benchmark: one unit of work for each (horizon, name, seed)."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from whm_core.evaluation.summary import labelled_scores
from whm_core.fingerprint import digest
from whm_core.studies.pfrp.bank import build_bank
from whm_core.studies.pfrp.entries import overlaps
from whm_core.studies.pfrp.fusion import PFRP
from whm_core.studies.pfrp.target import LOOKBACK, Part, Target
from whm_core.workers import run_units
from whm_tools.studies.pfrp.cookbook import Cookbook
from whm_tools.studies.pfrp.pretrained import chronos_forecasts
from whm_tools.studies.pfrp.trained import trained


def window_scores(
    target: Target, horizon: int, name: str, seed: int, forecast: Callable[[Part], np.ndarray]
) -> pd.DataFrame:
    """A row for each test window. The validation error, which all choices go by, is in each."""

    def misses(part: Part) -> np.ndarray:
        return forecast(part) - target.futures(horizon)[target.windows(part, horizon)]

    missed = misses("test")
    scores = {
        "channel": np.int32(0),
        "time": target.windows("test", horizon) + LOOKBACK,
        "mse": np.square(missed).mean(axis=1),
        "mae": np.abs(missed).mean(axis=1),
        "validation_mse": np.square(misses("validation")).mean(),
    }
    queries = digest((target, horizon))[:12]
    return labelled_scores(target.name, horizon, name, seed, queries, scores)


def _train_and_score(
    target: Target, horizon: int, name: str, cookbook: Cookbook, seed: int
) -> pd.DataFrame:
    if name == "chronos":  # alone, it has nothing to learn
        said = chronos_forecasts(target.pasts, horizon)
        return window_scores(
            target, horizon, name, seed, lambda part: said[target.windows(part, horizon)]
        )
    found = trained(target, horizon, name, cookbook, seed)
    model, feed = found.model, found.feed
    scores = window_scores(target, horizon, name, seed, partial(feed.run, model))
    if not isinstance(model, PFRP) or found.entries is None:
        return scores
    retrieved = found.entries[feed.run(lambda past, index, *rest: index, "train")]
    leaks = overlaps(target.windows("train", horizon)[:, None], retrieved, horizon, horizon)
    return scores.assign(
        fusion_weight=feed.run(lambda *inputs: model.explain(*inputs).trust[:, 0], "test"),
        leaking_share=np.float32(leaks.any(axis=1).mean()),
    )


def forecaster_scores(
    target: Target,
    horizons: Sequence[int],
    names: Sequence[str],
    cookbook: Cookbook,
    *,
    seeds: Sequence[int],
    jobs: int | None = None,
) -> pd.DataFrame:
    """Scores with a row for each horizon, name, seed and test window. Names are the Cookbook's."""
    designs = (cookbook.recipe(name, target, horizons[0]).design for name in names)
    banks = {(design.encoding, design.bank_size): design for design in designs if design}
    shared: list[Callable[[], object]] = [
        partial(build_bank, target, design, seed) for design in banks.values() for seed in seeds
    ]
    if any(name.startswith("chronos") for name in names):
        shared.insert(0, partial(chronos_forecasts, target.pasts, max(horizons)))
    if shared:  # first, or each worker would make its own
        run_units(shared, jobs=jobs, label="Building banks")
    units = [
        partial(_train_and_score, target, horizon, name, cookbook, seed)
        for horizon, name, seed in product(horizons, names, seeds)
    ]
    return pd.concat(run_units(units, jobs=jobs, label="Training"), ignore_index=True)
