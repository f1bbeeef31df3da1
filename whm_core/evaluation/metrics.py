"""Per-query scores. Lower is better, but for NDCG, recall and the coverages."""

import numpy as np

QUANTILE_LEVELS = np.arange(1, 10) / 10


def analog_mse(futures: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """AnalogFutureMSE. `futures` is (queries, k, horizon) and `truth` is (queries, horizon)."""
    return np.square(futures - truth[:, None]).mean(axis=(1, 2))


def forecast_mse(paths: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """RetrievalForecastMSE: the error of the paths' mean."""
    return np.square(paths.mean(axis=1) - truth).mean(axis=1)


def point_scores(paths: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """The paths' mean as a forecast: over all steps, and at the last."""
    terminal = np.abs(paths[:, :, -1].mean(axis=1) - truth[:, -1])
    return {"forecast_mse": forecast_mse(paths, truth), "terminal_mae": terminal}


def ndcg(pool_distance: np.ndarray, places: np.ndarray) -> np.ndarray:
    """NDCG@K of the candidates at `places` in each query's pool, best first."""
    centred = pool_distance - pool_distance.mean(axis=1, keepdims=True)
    gain = np.exp(-centred / (pool_distance.std(axis=1, keepdims=True) + 1e-6) / 0.5)
    k = places.shape[1]
    discount = 1 / np.log2(np.arange(k) + 2)
    ideal = np.sort(gain, axis=1)[:, ::-1][:, :k]
    return (np.take_along_axis(gain, places, axis=1) @ discount) / (ideal @ discount)


def oracle_recall(pool_distance: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The share of the pool's K nearest futures that were chosen."""
    oracle = np.argsort(pool_distance, axis=1, kind="stable")[:, : places.shape[1]]
    return overlap(oracle, places)


def overlap(chosen: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of each row of `chosen` that is in the same row of `others`."""
    return (chosen[:, :, None] == others[:, None]).any(axis=2).mean(axis=1)


def quantiles(ordered: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Quantiles of draws sorted along axis 1, with the i-th of k at level i / (k + 1).

    A further draw falls below each with just that chance. NumPy's default rule gives intervals
    that are too narrow: its 80% interval from ten draws holds 65%.
    """
    k = ordered.shape[1]
    position = np.clip(np.round(levels * (k + 1), 9) - 1, 0, k - 1)
    below = position.astype(int)
    low, high = ordered[:, below], ordered[:, np.minimum(below + 1, k - 1)]
    return low + (position - below).astype(ordered.dtype)[:, None] * (high - low)


def pinball(forecast_quantiles: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Twice the pinball loss, averaged over steps and the levels 0.1 … 0.9 on axis 1."""
    miss, level = truth[:, None] - forecast_quantiles, QUANTILE_LEVELS[:, None].astype(np.float32)
    return 2 * np.maximum(level * miss, (level - 1) * miss).mean(axis=(1, 2))


def crps(ordered: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The continuous ranked probability score of sorted draws, averaged over steps."""
    k = ordered.shape[1]
    weight = ((2 * np.arange(k) + 1 - k) / k**2).astype(ordered.dtype)
    return (np.abs(ordered - truth[:, None]).mean(axis=1) - weight @ ordered).mean(axis=1)


def coverage(ordered: np.ndarray, truth: np.ndarray, tail: float) -> np.ndarray:
    """The share of steps at which the truth lies between the `tail` and 1 − `tail` quantiles.

    Where it equals a bound, as Solar's zeros do all night, it counts for the chance that breaking
    the tie at random would put it inside.
    """
    low, high = quantiles(ordered, np.array([tail, 1 - tail])).transpose(1, 0, 2)
    inside = ((low < truth) & (truth < high)).astype(np.float32)
    query, step = np.nonzero((truth == low) | (truth == high))
    draws, value, ranks = ordered[query, :, step], truth[query, step, None], ordered.shape[1] + 1
    first, last = (draws < value).sum(axis=1) / ranks, ((draws <= value).sum(axis=1) + 1) / ranks
    inside[query, step] = (last.clip(tail, 1 - tail) - first.clip(tail, 1 - tail)) / (last - first)
    return inside.mean(axis=1)


def path_scores(paths: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """Everything that judges (queries, k, horizon) paths as a forecast."""
    ordered = np.sort(paths, axis=1)
    scores = {
        "forecast_mse": forecast_mse(paths, truth),
        "crps": crps(ordered, truth),
        "pinball": pinball(quantiles(ordered, QUANTILE_LEVELS), truth),
        "range_coverage": coverage(ordered, truth, 1 / (paths.shape[1] + 1)),
    }
    if paths.shape[1] >= 9:  # even the range of fewer draws holds less than 80%
        scores["coverage_80"] = coverage(ordered, truth, 0.1)
    return scores
