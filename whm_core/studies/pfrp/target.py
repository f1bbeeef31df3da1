"""PFRP's benchmark: one series, and a window at every row."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whm_core.data.catalog import BENCHMARKS
from whm_core.data.download import local_file
from whm_core.data.load import load_series, values_sha256
from whm_core.data.series import Series
from whm_core.errors import WhmError
from whm_core.protocol.settings import settings_for

LOOKBACK = 96
BANK_HORIZON = 720
_ELECTRICITY_OT = "bdbd8ab9d495910cba8be33783966a7f8f6f1e56a2232be28e3f5122d1ef7732"
Part = Literal["train", "validation", "test"]


def load_target(name: str) -> Series:
    """The column `OT`, with −9999 repaired as the authors did. A built-in series gives its last."""
    in_part = name == "Electricity" and not local_file(BENCHMARKS[name])
    in_part = in_part and local_file(BENCHMARKS["electricity_partial"]) is not None
    series = load_series("electricity_partial" if in_part else name)
    if series.origin != "synthetic" and series.channels[-1] != "OT":
        raise WhmError(f"PFRP forecasts a last column named OT, and {name} has none.")
    series = replace(series, name=name, values=series.values[:, -1:], channels=series.channels[-1:])
    if in_part:  # that file holds all of the one column that is needed
        whole = values_sha256(series.values) == _ELECTRICITY_OT
        return replace(series, origin="published" if whole else "unverified")
    return series


@dataclass(frozen=True)
class Target:
    """A window is numbered by its first row, so its anchor is LOOKBACK rows later."""

    name: str
    values: np.ndarray  # standardised by the training rows
    train_end: int
    validation_end: int
    step_seconds: int

    @classmethod
    def of(cls, series: Series, holdout: str = "test") -> "Target":
        rows = len(series.values)
        train, validation = int(0.7 * rows), rows - rows // 5
        if series.name.startswith("ETT"):  # twelve months, four and four
            _, train, validation, _ = settings_for(series.name, 1).boundaries(rows)
            rows = 2 * validation - train
        name = series.name
        if holdout == "validation":  # the same shares of the rows before the test rows
            train, validation, rows = train * train // validation, train, validation
            name = f"{name.lower()}_validation"
        values = series.values[:rows, -1]
        values = (values - values[:train].mean()) / values[:train].std()
        step = np.median(np.diff(series.times)) / np.timedelta64(1, "s")
        return cls(name, values.astype(np.float32), train, validation, int(step))

    def windows(self, part: Part, horizon: int) -> np.ndarray:
        """Those whose futures lie wholly in the part. Their pasts may start before it."""
        first, end = {
            "train": (LOOKBACK, self.train_end),
            "validation": (self.train_end, self.validation_end),
            "test": (self.validation_end, len(self.values)),
        }[part]
        if end - first < horizon:
            raise WhmError(f"The {part} rows of {self.name} hold no future of {horizon} steps.")
        return np.arange(first, end - horizon + 1) - LOOKBACK

    @property
    def pasts(self) -> np.ndarray:
        return sliding_window_view(self.values, LOOKBACK)

    def futures(self, horizon: int) -> np.ndarray:
        return sliding_window_view(self.values[LOOKBACK:], horizon)


def z_scores(rows: np.ndarray, *, ddof: int = 0) -> np.ndarray:
    """A flat row becomes zeros."""
    centred = rows - rows.mean(axis=1, keepdims=True, dtype=float).astype(rows.dtype)
    return centred / np.maximum(centred.std(axis=1, keepdims=True, ddof=ddof), 1e-6)


def periodicity(series: Series) -> float:
    """Our reading of the paper's score: autocorrelation at a day, times 1 − normalised entropy."""
    values = series.values[:, -1] - series.values[:, -1].mean()
    day = max(1, round(np.timedelta64(1, "D") / np.median(np.diff(series.times))))
    shares = np.histogram(values, 30)[0] / len(values)
    entropy = -(shares[shares > 0] * np.log(shares[shares > 0])).sum() / np.log(30)
    return float(values[day:] @ values[:-day] / (values @ values) * (1 - entropy))
