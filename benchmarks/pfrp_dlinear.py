"""Why PFRP as released does not help DLinear on ETTh1: its error, split into level and the rest."""

from functools import partial

import numpy as np
import pandas as pd

from whm_core.studies.pfrp import Target, make_target
from whm_core.workers import run_units
from whm_tools.studies.pfrp import Ablation, Method, ReleaseSettings, fit_recipe, load_benchmark

HORIZON, SEEDS = 96, (2021, 2022, 2023)
METHODS = [
    Method("dlinear"),
    Method("dlinear", "pfrp_as_released"),
    Method("dlinear", "pfrp_as_released", Ablation.named("no_backbone")),
    Method("dlinear", "pfrp"),
]


def measure(target: Target, method: Method, seed: int) -> dict[str, object]:
    recipe = ReleaseSettings(dataset=target.name).recipe(method, target, HORIZON)
    fitted = fit_recipe(target, HORIZON, recipe, seed)
    said, scores = fitted.forecasts(), fitted.scores(method.name)
    missed = said - target.futures(HORIZON)[target.windows("test", HORIZON)]
    # Raising a past changes no key, so the same entries are retrieved.
    raised = fitted.batches.run(lambda past, *rest: fitted.model(past + 1, *rest), "test")
    return {
        "method": method.name,
        "seed": seed,
        "validation MSE": scores["validation_mse"].mean(),
        "test MSE": scores["mse"].mean(),
        "bias squared": np.square(missed.mean(axis=0)).mean(),
        "the rest": missed.var(axis=0).mean(),
        "pull to the mean": 1 - (raised - said).mean(),
        "fusion weight": scores["fusion_weight"].mean() if method.variant else np.nan,
    }


if __name__ == "__main__":
    target = make_target(load_benchmark("ETTh1"))
    level = target.values[target.validation_end :].mean()
    print(f"The test rows lie {level:+.2f} training standard deviations from the training mean.")
    units = [partial(measure, target, method, seed) for method in METHODS for seed in SEEDS]
    table = pd.DataFrame(run_units(units, jobs=1, label="Training")).set_index(["method", "seed"])
    print(table.round(4).to_string(), table.groupby("method").mean().round(4).to_string(), sep="\n")
