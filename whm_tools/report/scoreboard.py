"""The forecaster on public tasks, beside published models: tables of `scoreboard/scores.csv`."""

from pathlib import Path

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.studies.display import with_decimals

LEADER = "Leader (published)"
_NUMBERS = ["relative_loss", "coverage_80", "cpu_seconds"]
_COLUMNS = ["task", "model", "source", *_NUMBERS]


def read_scores(folder: Path) -> pd.DataFrame:
    """A row for each task and model, with none if the folder has no scoreboard.

    A model may have been both run here and published, so a published one says so in its name.
    """
    path = folder / "scoreboard" / "scores.csv"
    try:
        scores = (
            pd.read_csv(path, usecols=_COLUMNS) if path.exists() else pd.DataFrame(columns=_COLUMNS)
        )
        scores = scores.astype(dict.fromkeys(_NUMBERS, float)).dropna(subset="relative_loss")
        scores["model"] = scores["model"].where(
            scores["source"] == "here", scores["model"] + " (published)"
        )
        scores.pivot(index="task", columns="model", values="relative_loss")  # it refuses repeats
    except (ValueError, TypeError) as error:
        raise WhmError(f"{path} is not a scoreboard: {error}. Mend it, or move it away.") from None
    return scores


def _losses(scores: pd.DataFrame) -> pd.DataFrame:
    losses = scores.pivot(index="task", columns="model", values="relative_loss")
    return losses.reindex(scores["task"].unique(), columns=scores["model"].unique())


def _geometric_mean(losses: pd.DataFrame) -> pd.Series:
    return np.exp(np.log(losses.astype(float)).mean())


def by_task(scores: pd.DataFrame) -> pd.DataFrame:
    """The last row has the geometric mean of each model that has a figure for every task."""
    losses = _losses(scores).rename_axis(index="task", columns=None)
    if len(losses):
        losses.loc["geometric mean"] = _geometric_mean(losses).where(losses.notna().all())
    return with_decimals(losses, others=3)


def by_model(scores: pd.DataFrame) -> pd.DataFrame:
    """Some models lack some tasks, so each is set beside the leader on its own tasks."""
    losses, groups = _losses(scores), scores.groupby("model")
    ratios = losses.div(losses.get(LEADER, np.nan), axis=0)
    columns = {
        "tasks": losses.count(),
        "relative loss": _geometric_mean(losses),
        "over the leader's ×": _geometric_mean(ratios),
        "tasks where it is ahead of the leader": (ratios < 1).sum(),
        "80% coverage": groups["coverage_80"].mean(),
        "CPU seconds": groups["cpu_seconds"].sum(min_count=1),
    }
    table = pd.DataFrame(columns).sort_values(["over the leader's ×", "relative loss"])
    return with_decimals(table.rename_axis("model"), {"CPU seconds": 0}, others=3)
