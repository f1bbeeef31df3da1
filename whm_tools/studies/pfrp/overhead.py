"""What PFRP adds to a backbone in size and in time."""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from whm_core.evaluation.summary import fact_rows
from whm_core.retrieval.search import Pool
from whm_core.studies.pfrp.encoder import encoder_network
from whm_core.studies.pfrp.forecaster import Given, network
from whm_core.studies.pfrp.learning import Feed
from whm_core.studies.pfrp.recipes import Recipe
from whm_core.studies.pfrp.target import LOOKBACK, Target
from whm_core.threads import one_thread
from whm_core.training import Objective, Stepper, seeded
from whm_tools.studies.pfrp.cookbook import Cookbook


def overhead(
    target: Target, horizon: int, backbones: Sequence[str], cookbook: Cookbook
) -> list[pd.DataFrame]:
    """Rows for `metrics.csv`: MiB of parameters, and a training step's time on one core."""
    rows = []
    for backbone in (name for name in backbones if name != "chronos"):
        for variant in ("", "pfrp"):
            recipe = cookbook.recipe(f"{backbone}/{variant}", target, horizon)
            with one_thread(), seeded(0):
                costs = _costs(target, horizon, recipe)
            rows.append(fact_rows(target.name, str(horizon), f"{backbone}/{variant}", costs))
    return rows


def _costs(target: Target, horizon: int, recipe: Recipe) -> dict[str, float]:
    """Costs do not depend on what the bank holds, so it is filled at random."""
    given, weights, batch = Given(), [], recipe.schedule.batch_size
    if design := recipe.design:
        rng, shape = np.random.default_rng(0), (batch, design.top_k)
        pool = Pool(rng.integers(design.bank_size, size=shape), rng.random(shape, np.float32))
        given = Given(rng.standard_normal((design.bank_size, horizon), np.float32), pool)
        weights = list(encoder_network(design.encoding.network, LOOKBACK).parameters())
    model = network(recipe, horizon, given)
    step, objective = (
        Stepper(model, 0, np.inf),
        Objective(batch, Feed(target, horizon, given.extras, "cpu").loss),
    )
    step.set_rate(recipe.schedule.learning_rate)
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.2:
        started = time.process_time()
        step(objective, torch.arange(batch))
        times.append(time.process_time() - started)
    count = sum(weight.numel() for weight in [*weights, *model.parameters()])
    return {"parameters_mib": 4 * count / 2**20, "step_ms": 1000 * float(np.mean(times[1:]))}
