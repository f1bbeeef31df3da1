"""PFRP's benchmark: one series, and a window at every row."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whm_core.errors import WhmError

LOOKBACK = 96
BANK_HORIZON = 720
PFRP_HORIZONS = (96, 192, 336, 720)
Part = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Target:
    """A window is numbered by its first row, so its anchor is LOOKBACK rows later."""

    name: str
    values: np.ndarray  # standardised by the training rows
    train_end: int
    validation_end: int
    step_seconds: int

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
