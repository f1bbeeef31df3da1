"""PFRP's benchmark: one series in three parts, and a window at every row."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from whm_core.cache import no_cache
from whm_core.data.series import Series, as_series
from whm_core.errors import WhmError, check_choice, check_counts
from whm_core.protocol.settings import before_the_test, settings_for, validation_name
from whm_core.protocol.task import whole_windows

PFRP_HORIZONS = (96, 192, 336, 720)
Part = Literal["train", "validation", "test"]


@dataclass(frozen=True, kw_only=True)
class Target:
    """A window is numbered by its first row, so its anchor is `lookback` rows later."""

    name: str
    column: str
    values: np.ndarray  # less `mean` and over `std`, which are those of the training rows
    observed: np.ndarray  # False in a gap, where a value only holds the place
    mean: float
    std: float
    train_end: int
    validation_end: int
    lookback: int
    step_seconds: float
    own: bool  # a user's data, and not a benchmark
    cache: bool

    def windows(self, part: Part, horizon: int) -> np.ndarray:
        """Those with no gap whose futures lie wholly in the part. Pasts may start before it."""
        first, end = {
            "train": (self.lookback, self.train_end),
            "validation": (self.train_end, self.validation_end),
            "test": (self.validation_end, len(self.values)),
        }[part]
        anchor = np.arange(first, end - horizon + 1)
        whole = whole_windows(self.observed[None], 0 * anchor, anchor, self.lookback, horizon)
        if not whole.any():
            raise WhmError(
                f"The {part} rows of {self.name} hold no unbroken window of {self.lookback} steps "
                f"with a future of {horizon}. Use more rows, or a shorter lookback or horizon."
            )
        return anchor[whole] - self.lookback

    @property
    def pasts(self) -> np.ndarray:
        return sliding_window_view(self.values, self.lookback)

    def futures(self, horizon: int) -> np.ndarray:
        return sliding_window_view(self.values[self.lookback :], horizon)

    def caching(self) -> AbstractContextManager[None]:
        """Whatever is made from this target is made within this block."""
        return nullcontext() if self.cache else no_cache()


def make_target(
    data: Series | pd.DataFrame,
    column: str | None = None,
    *,
    lookback: int = 96,
    holdout: str = "test",
    cache: bool | None = None,
) -> Target:
    """One column of a series, or one series of a frame from `read_series`: `OT`, or else the last.

    The first 70% of its rows are for training, and the last 20% are the test. With `holdout` set to
    "validation", those are never read. Unless `cache` is set, only benchmarks are cached.
    """
    series = as_series(data) if isinstance(data, pd.DataFrame) else data
    usual = "OT" if "OT" in series.channels else series.channels[-1]
    column = usual if column is None else str(column)
    check_choice("column", column, series.channels)
    check_choice("holdout", holdout, ("test", "validation"))
    check_counts(2, lookback=lookback)
    number, own = series.channels.index(column), series.origin == "user"
    values = series.values[:, number]
    observed = np.ones(len(values), bool) if series.observed is None else series.observed[:, number]
    span = slice(observed.argmax(), len(observed) - observed[::-1].argmax())
    values, observed = values[span], observed[span]

    rows = len(values)
    train, validation = int(0.7 * rows), rows - rows // 5
    if series.name.startswith("ETT") and not own:  # twelve months, four and four
        _, train, validation, _ = settings_for(series.name, 1).boundaries(rows)
        rows = 2 * validation - train
    # The published figures are for the usual column, so no other may be set beside them.
    name = series.name if own or column == usual else f"{series.name}_{column}"
    if holdout == "validation":
        train, validation, rows = before_the_test(train, validation)
        name = validation_name(name)
    known = values[:train][observed[:train]]
    if not len(known) or known.min() == known.max():
        raise WhmError(f"Column {column!r} of {series.name} is constant over its training rows.")
    return Target(
        name=name,
        column=column,
        values=((values[:rows] - known.mean()) / known.std()).astype(np.float32),
        observed=observed[:rows],
        mean=float(known.mean()),
        std=float(known.std()),
        train_end=train,
        validation_end=validation,
        lookback=lookback,
        step_seconds=float(np.median(np.diff(series.times)) / np.timedelta64(1, "s")),
        own=own,
        cache=not own if cache is None else cache,
    )


def z_scores(rows: np.ndarray, *, ddof: int = 0) -> np.ndarray:
    """A flat row becomes zeros."""
    centred = rows - rows.mean(axis=1, keepdims=True, dtype=float).astype(rows.dtype)
    return centred / np.maximum(centred.std(axis=1, keepdims=True, ddof=ddof), 1e-6)
