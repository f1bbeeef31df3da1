"""A guide that needs little data and no network: a robust regression for each step ahead."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

# These are counted in windows, so they matter less the more there are.
_PENALTY = 10  # the pull towards the prior
_DOUBT = 500  # a further pull, for so few windows that they would hide their noise
_POOLING = 100  # the pull towards the other parts of the cycle


@dataclass
class StepRegression:
    """It takes inputs of shape (windows, horizon, columns): each step has a row of its own.

    The last column numbers the part of the cycle at which the window is anchored. Each part, and
    each band of steps, has its own weights. With few windows, parts borrow from one another.
    """

    parts: int = 1
    prior: int | None = None  # weights are pulled towards this column alone, or else no change
    robust: bool = True  # aim near the median, and not at the mean
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))  # (parts, bands, columns)

    def fit(self, inputs: np.ndarray, futures: np.ndarray) -> Self:
        windows, horizon, width = inputs.shape
        edges = _bands(horizon)
        if self.prior is not None:
            futures = futures - inputs[:, :, self.prior]
        blocks = {
            (part, band): (inputs[rows, steps].reshape(-1, width), futures[rows, steps].ravel())
            for part in range(self.parts)
            if len(rows := np.flatnonzero(inputs[:, 0, -1] == part))
            for band, steps in enumerate(map(slice, edges[:-1], edges[1:]))
        }
        self.weights = np.zeros((self.parts, len(edges) - 1, width), np.float32)
        for _ in range(1 + self.robust):
            gram = np.zeros((*self.weights.shape, width))
            for place, (x, y) in blocks.items():
                root = np.ones_like(y)
                if self.robust:  # Huber's weights
                    miss = np.abs(y - x @ self.weights[place])
                    root = np.maximum(miss / (0.7 * miss.mean() + 1e-6), 1) ** -0.5
                weighted = x * root[:, None]
                weighted[:, -1] = y * root  # so one product gives both sides of the equations
                gram[place] = weighted.T @ weighted
            self.weights[..., :-1] = _solve(gram, windows)
        if self.prior is not None:
            self.weights[..., self.prior] += 1
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        horizon = inputs.shape[1]
        by_step = np.repeat(self.weights, np.diff(_bands(horizon)), axis=1)
        return np.einsum("whc,whc->wh", inputs, by_step[inputs[:, 0, -1].astype(int)])


def _bands(horizon: int) -> np.ndarray:
    """Where bands of steps begin. Near steps differ most, so far bands are wider."""
    edges = np.rint(1.5 ** np.arange(40)).astype(int)
    return np.unique([0, *edges[edges < 0.85 * horizon], horizon])


def _solve(own: np.ndarray, windows: int) -> np.ndarray:
    """Ridge regressions from (parts, bands) Gram matrices whose last column is the target's."""
    gram = own + min(1, _POOLING / windows) * own.sum(axis=0)
    if len(own) > 2:
        gram += (np.roll(own, 1, axis=0) + np.roll(own, -1, axis=0)) / 4
    square, target = gram[..., :-1, :-1], gram[..., :-1, -1:]
    diagonal, share = np.einsum("...ii->...i", square), len(gram) / windows
    diagonal += share * _DOUBT / windows * diagonal + 1e-6 * diagonal.mean(-1, keepdims=True) + 1e-9
    # The noisier the series, the harder its weights are pulled.
    explained = (target * np.linalg.solve(square, target)).sum(axis=-2)
    diagonal += share * _PENALTY * (gram[..., -1, -1:] - explained).clip(0)
    return np.linalg.solve(square, target)[..., 0]
