"""Finding the clock that a set of times keeps."""

import numpy as np
import pandas as pd

from whm_core.data.files.clock import DAY, MONDAY, MONTH, WEEK, Clock, months, wall


def _commonest(values: np.ndarray) -> int:
    found, counts = np.unique(values, return_counts=True)
    return int(found[counts.argmax()])


def infer_clock(runs: list[pd.Index], freq: str | None = None) -> Clock:
    runs = [times for times in runs if len(times) > 1][:50]
    if not runs:
        return Clock()
    if not isinstance(runs[0], pd.DatetimeIndex):
        return Clock("position", _commonest(np.concatenate([np.diff(t) for t in runs])))
    step = _commonest(np.concatenate([np.diff(wall(t)) for t in runs]))
    if step > 0.9 * MONTH:
        step = _commonest(np.concatenate([np.diff(months(t)) for t in runs]))
        return Clock("month", step, 31 if runs[0].is_month_end.all() else int(runs[0].day.max()))
    slots = np.unique((wall(runs[0]) - MONDAY) % WEEK)
    if step == DAY and len(slots) == 5 and len(runs[0]) > 10:
        return Clock("trading", step, sessions=((int(slots[0]), int(slots[-1])),))
    return Clock("local" if step % DAY == 0 else "elapsed", step)
