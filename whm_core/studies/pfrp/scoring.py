"""Running forecasters on the benchmark: one unit of work for each (horizon, name, seed)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import torch
from torch import nn

from whm_core.evaluation.comparisons import compare
from whm_core.evaluation.summary import KEYS, per_seed
from whm_core.fingerprint import digest
from whm_core.retrieval.learned import Learned
from whm_core.studies.pfrp.bank import build_bank
from whm_core.studies.pfrp.forecaster import Given, fit
from whm_core.studies.pfrp.fusion import PFRP, Explained
from whm_core.studies.pfrp.learning import Feed
from whm_core.studies.pfrp.lookup import look_up, overlaps
from whm_core.studies.pfrp.pretrained import chronos_forecasts
from whm_core.studies.pfrp.recipes import Cookbook, Recipe
from whm_core.studies.pfrp.target import LOOKBACK, Part, Target
from whm_core.studies.published import PFRP_HORIZONS
from whm_core.training import Schedule
from whm_core.workers import one_thread, run_units

_TOGETHER = 24  # consecutive windows that the bootstrap takes as one anchor


def window_scores(
    target: Target, horizon: int, name: str, seed: int, forecast: Callable[[Part], np.ndarray]
) -> pd.DataFrame:
    """A row for each test window. The validation error, which all choices go by, is in each."""

    def misses(part: Part) -> np.ndarray:
        return forecast(part) - target.futures(horizon)[target.windows(part, horizon)]

    (method, _, variant), missed = name.partition("/"), misses("test")
    columns = {
        "dataset": target.name,
        "horizon": horizon,
        "method": method,
        "variant": variant,
        "seed": seed,
        "queries": digest((target, horizon))[:12],
        "channel": np.int32(0),
        "time": target.windows("test", horizon) + LOOKBACK,
        "mse": np.square(missed).mean(axis=1),
        "mae": np.abs(missed).mean(axis=1),
        "validation_mse": np.square(misses("validation")).mean(),
    }
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class Trained:
    model: nn.Module
    feed: Feed
    entries: np.ndarray | None  # the windows in its bank

    @torch.inference_mode()
    def explain(self, window: int) -> tuple[np.ndarray, Explained]:
        """The windows that PFRP retrieved for one, and the parts of its forecast."""
        assert isinstance(self.model, PFRP)
        assert self.entries is not None
        inputs = self.feed.inputs(torch.tensor([window], device=self.feed.device))
        parts = (part[0].cpu() for part in self.model.explain(*inputs))
        return self.entries[inputs[1][0].cpu()], Explained(*parts)


def trained(target: Target, horizon: int, name: str, cookbook: Cookbook, seed: int) -> Trained:
    recipe = cookbook.recipe(name, target, horizon)
    with one_thread():
        given, entries = _freeze(target, horizon, recipe, cookbook, seed)
        return Trained(*fit(target, horizon, recipe, given, seed), entries)


def _freeze(
    target: Target, horizon: int, recipe: Recipe, cookbook: Cookbook, seed: int
) -> tuple[Given, np.ndarray | None]:
    local = chronos_forecasts(target.pasts, horizon) if recipe.backbone == "chronos" else None
    if recipe.design is None:
        return Given(local=local), None
    bank = build_bank(target, recipe.design, seed)
    learned = Learned(
        schedule=Schedule(max_epochs=cookbook.max_epochs), precision=cookbook.precision
    )
    pool = look_up(target, bank, recipe.design, horizon, learned, seed)
    return Given(np.ascontiguousarray(bank.values[:, :horizon]), pool, local), bank.windows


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


def seed_means(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of `seeds.csv`, with the paper's mean of its four horizons where all were run."""
    seeds = per_seed(scores)
    own = seeds[seeds["horizon"].isin(PFRP_HORIZONS) & (seeds["metric"] != "n_queries")]
    groups = own.groupby(["dataset", "method", "variant", "seed", "metric"], sort=False)["value"]
    means = groups.mean()[groups.size() == len(PFRP_HORIZONS)].reset_index().assign(horizon="mean")
    return pd.concat([seeds.astype({"horizon": str}), means], ignore_index=True)


def over_seeds(seeds: pd.DataFrame) -> pd.DataFrame:
    """The rows of `metrics.csv`."""
    groups = seeds.groupby([*KEYS, "metric"], sort=False)["value"]
    spread = groups.std().reset_index().query("metric == 'mse'").assign(metric="mse_seed_std")
    return pd.concat([groups.mean().reset_index(), spread.dropna()], ignore_index=True)


def compare_forecasts(scores: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """In MSE. Neighbouring windows are all but the same, so they are resampled together."""
    time, channel = np.divmod(scores["time"], _TOGETHER)
    return compare(scores.assign(time=time * _TOGETHER, channel=channel), pairs, metric="mse")
