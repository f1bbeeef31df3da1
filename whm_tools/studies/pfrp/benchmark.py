"""Running PFRP's benchmark: its data, its scores, its costs, and the tables of a run."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import torch

from whm_core.cache import no_cache
from whm_core.data.catalog import BENCHMARKS
from whm_core.data.download import local_file
from whm_core.data.load import load_series, values_sha256
from whm_core.data.series import Series
from whm_core.evaluation.summary import fact_rows, labelled_scores, over_seeds, per_seed
from whm_core.studies.pfrp.bank import Bank, build_bank
from whm_core.studies.pfrp.encoder import encoder_network
from whm_core.studies.pfrp.forecaster import WindowBatches, window_scores
from whm_core.studies.pfrp.target import PFRP_HORIZONS, Target, make_target
from whm_core.threads import one_thread
from whm_core.training import Objective, Stepper, seeded
from whm_core.workers import run_units
from whm_tools.studies.pfrp.recipes import Recipe, bank_for, chronos_forecasts, fit_recipe, network
from whm_tools.studies.pfrp.release import Ablation, Method, ReleaseSettings
from whm_tools.studies.pfrp.rivals import no_change_scores, our_scores, raft_scores

_ELECTRICITY_OT = "bdbd8ab9d495910cba8be33783966a7f8f6f1e56a2232be28e3f5122d1ef7732"


def load_benchmark(name: str, column: str | None = None) -> Series:
    """Under its own name, with −9999 repaired as the authors did."""
    stand_in = name == "Electricity" and column in (None, "OT") and not local_file(BENCHMARKS[name])
    if not (stand_in and local_file(BENCHMARKS["electricity_partial"])):
        return replace(load_series(name), name=name)
    series = load_series("electricity_partial")  # which holds all of the one column that is needed
    values = series.values[:, -1:]
    origin = "published" if values_sha256(values) == _ELECTRICITY_OT else "unverified"
    return replace(series, name=name, values=values, channels=("OT",), origin=origin)


def forecaster_scores(
    target: Target,
    horizons: Sequence[int],
    methods: Iterable[Method],
    settings: ReleaseSettings,
    *,
    seeds: Sequence[int],
    jobs: int | None = None,
) -> pd.DataFrame:
    """Scores with a row for each horizon, method, seed and test window."""
    runs = [
        (method.name, horizon, settings.recipe(method, target, horizon), seed)
        for horizon, method, seed in product(horizons, dict.fromkeys(methods), seeds)
    ]
    if not runs:
        return _no_scores()

    def bank_key(horizon: int, recipe: Recipe, seed: int) -> object:
        if design := recipe.design:
            steps = design.bank_steps(target.lookback, horizon)
            return design.encoding, design.bank_size, steps, recipe.random_bank, seed
        return None

    with target.caching():
        # What units share is made first, or each worker would make its own.
        if target.cache and any(recipe.backbone == "chronos" for _, _, recipe, _ in runs):
            shared = partial(chronos_forecasts, target.pasts, max(horizons))
            run_units([shared], jobs=jobs, label="Running Chronos")
        builders = {bank_key(*run[1:]): partial(bank_for, target, *run[1:]) for run in runs}
        built = run_units(list(builders.values()), jobs=jobs, label="Building banks")
        banks = dict(zip(builders, built, strict=True))
        units = [partial(_fit_and_score, target, *run, banks[bank_key(*run[1:])]) for run in runs]
        scores = run_units(units, jobs=jobs, label="Training forecasters")
    return pd.concat(scores, ignore_index=True)


def _fit_and_score(
    target: Target, name: str, horizon: int, recipe: Recipe, seed: int, bank: Bank | None
) -> pd.DataFrame:
    if recipe.backbone == "chronos" and recipe.design is None:  # it has nothing to learn
        said = chronos_forecasts(target.pasts, horizon)
        return window_scores(
            target, horizon, name, seed, lambda part: said[target.windows(part, horizon)]
        )
    return fit_recipe(target, horizon, recipe, seed, bank).scores(name)


def rival_scores(
    target: Target,
    horizons: Sequence[int],
    rivals: Sequence[str],
    backbone: str,
    settings: ReleaseSettings,
    max_windows: int,
    *,
    seeds: Sequence[int],
    jobs: int | None = None,
) -> pd.DataFrame:
    """Any of "pattern", "learned", "raft" and "ours", and with them the forecast of no change."""
    rules = {"pattern": "by_pattern", "learned": "by_learned"}
    fed = [Method(backbone, "pfrp", Ablation.named(rules[one])) for one in rules if one in rivals]
    parts = [forecaster_scores(target, horizons, fed, settings, seeds=seeds, jobs=jobs)]
    if "raft" in rivals:
        parts.append(raft_scores(target, horizons, settings.schedule(), seeds=seeds, jobs=jobs))
    if "ours" in rivals:
        parts.append(
            our_scores(
                target,
                horizons,
                max_windows=max_windows,
                precision=settings.precision,
                seeds=seeds,
                jobs=jobs,
            )
        )
    if rivals:
        parts.append(no_change_scores(target, horizons))
    return pd.concat(parts, ignore_index=True)


def _no_scores() -> pd.DataFrame:
    """Those of a part that was not asked for. They can be joined and compared like any others."""
    return labelled_scores("", 0, "", 0, "", {"channel": np.int32(0), "time": [0]}).iloc[:0]


def seed_means(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of `seeds.csv`, with the paper's mean of its four horizons where all were run."""
    seeds = per_seed(scores)
    own = seeds[seeds["horizon"].isin(PFRP_HORIZONS) & (seeds["metric"] != "n_queries")]
    groups = own.groupby(["dataset", "method", "variant", "seed", "metric"], sort=False)["value"]
    means = groups.mean()[groups.size() == len(PFRP_HORIZONS)].reset_index().assign(horizon="mean")
    return pd.concat([seeds.astype({"horizon": str}), means], ignore_index=True)


def metrics(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of `metrics.csv`."""
    return over_seeds(seed_means(scores))


def periodicity(series: Series, column: str | None = None, holdout: str = "test") -> float:
    """Our reading of the paper's score: autocorrelation at a day, times 1 − normalised entropy."""
    # As a user's, an ETT series keeps its last months, which the paper's score includes.
    whole = replace(series, origin="user") if holdout == "test" else series
    target = make_target(whole, column, holdout=holdout)
    seen = target.values[target.observed].astype(float)
    values = (target.values - seen.mean()) * target.observed
    day = max(1, round(86_400 / target.step_seconds))
    shares = np.histogram(seen, 30)[0] / len(seen)
    entropy = -(shares[shares > 0] * np.log(shares[shares > 0])).sum() / np.log(30)
    return float(values[day:] @ values[:-day] / (values @ values) * (1 - entropy))


def overhead(
    target: Target, horizons: Sequence[int], backbones: Sequence[str], settings: ReleaseSettings
) -> list[pd.DataFrame]:
    """Rows for `metrics.csv`: MiB of parameters, and times on one core for a step and the bank.

    The bank is built afresh to be timed, so only a run of the paper's bank and horizons does that.
    """
    rows, horizon = [], max(horizons)
    for backbone, variant in product(backbones, (None, "pfrp")):
        if backbone != "chronos":
            method = Method(backbone, variant)
            with one_thread(), seeded(0):
                costs = _costs(target, horizon, settings.recipe(method, target, horizon))
            rows.append(fact_rows(target.name, str(horizon), method.name, costs))
    if settings.bank_size is None and set(horizons) >= set(PFRP_HORIZONS):
        with one_thread(), no_cache():
            started = time.process_time()
            build_bank(target, settings.design(target, horizon), horizon)
        built = {"build_seconds": time.process_time() - started}
        rows.append(fact_rows(target.name, "mean", "pfrp_encoder", built))
    return rows


def _costs(target: Target, horizon: int, recipe: Recipe) -> dict[str, float]:
    """Costs do not depend on what the bank holds, so it is filled at random."""
    extras: list[np.ndarray] = []
    values, weights = None, []
    if design := recipe.design:
        rng, shape = np.random.default_rng(0), (len(target.pasts), design.top_k)
        extras = [rng.integers(design.bank_size, size=shape), rng.random(shape, np.float32)]
        values = rng.standard_normal((design.bank_size, horizon), np.float32)
        weights = list(encoder_network(design.encoding.network, target.lookback).parameters())
    model = network(recipe, target.lookback, horizon, values)
    batches, step = WindowBatches(target, horizon, extras, "cpu"), Stepper(model, 0, np.inf)
    rows = torch.arange(min(recipe.schedule.batch_size, len(batches.training)))
    objective = Objective(len(rows), batches.loss)
    step.set_rate(recipe.schedule.learning_rate)
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.2:
        started = time.process_time()
        step(objective, rows)
        times.append(time.process_time() - started)
    count = sum(weight.numel() for weight in [*weights, *model.parameters()])
    return {"parameters_mib": 4 * count / 2**20, "step_ms": 1000 * float(np.mean(times[1:]))}
