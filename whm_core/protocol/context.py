"""The paper's seven past-only statistics (appendix C.1), and their scaling."""

from dataclasses import dataclass

import numpy as np

from whm_core.protocol.windows import EPSILON


def context_features(past: np.ndarray) -> np.ndarray:
    lookback = past.shape[1]
    short = past[:, -max(8, lookback // 4) :]
    mean, spread, last = past.mean(axis=1), past.std(axis=1) + EPSILON, past[:, -1]
    grid = np.linspace(-1, 1, lookback, dtype=past.dtype)
    earlier, later = (
        part - part.mean(axis=1, keepdims=True) for part in (past[:, :-1], past[:, 1:])
    )
    norms = np.linalg.norm(earlier, axis=1) * np.linalg.norm(later, axis=1)
    features = (
        (last - mean) / spread,
        (short.mean(axis=1) - mean) / spread,
        (last - short[:, 0]) / spread,
        (last - past[:, 0]) / spread,
        (np.diff(short).std(axis=1) + EPSILON) / (np.diff(past).std(axis=1) + EPSILON),
        ((past - mean[:, None]) * grid).sum(axis=1) / (grid * grid).sum() / spread,
        (earlier * later).sum(axis=1) / (norms + EPSILON),
    )
    return np.stack(features, axis=1)


@dataclass(frozen=True)
class RobustScaler:
    median: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> "RobustScaler":
        low, median, high = np.percentile(features, [25, 50, 75], axis=0).astype(features.dtype)
        return cls(median, np.where(high - low < 1e-5, 1, high - low))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return np.clip((features - self.median) / self.spread, -8, 8)
