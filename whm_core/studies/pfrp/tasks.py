"""PFRP's benchmark as a task of the first paper, so that any retriever can be run on it."""

from typing import Any

import numpy as np

from whm_core.data.series import Series
from whm_core.protocol.settings import Settings
from whm_core.protocol.task import Task, make_task
from whm_core.studies.pfrp.target import LOOKBACK, Target


def as_task(target: Target, horizon: int, split: tuple[int, int], **changes: Any) -> Task:
    """The times are blank, so that no calendar can be read."""
    series = Series(
        name=target.name,
        values=target.values[:, None],
        channels=("OT",),
        times=np.zeros(len(target.values), "datetime64[s]"),
        sha256="",
        origin="unverified",
    )
    settings = Settings(horizon=horizon, lookback=LOOKBACK, stride=1, split=split, **changes)
    return make_task(series, settings)
