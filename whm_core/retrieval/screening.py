"""Narrowing a large memory to a shortlist, so that the exact search has little left to do."""

import numpy as np

_GROUP = 32  # consecutive windows that are kept or dropped together
_SPARE = 16  # groups kept beyond those needed, so that rounding rarely leaves a doubt
_TILE = 32 * _GROUP  # the scores of this many windows stay in the processor's cache


def worth_screening(windows: int, size: int, width: int) -> bool:
    """Wide keys are cheaper to multiply all at once than to gather for each query."""
    return windows >= 8 * _GROUP * (size + _SPARE) * max(1, width // 100)


class Screen:
    """The best M windows lie in the M groups with the highest maxima, and maxima are cheap."""

    def __init__(self, keys: np.ndarray) -> None:
        self._count = len(keys)
        padded = np.concatenate([keys, keys[[-1] * (-len(keys) % _GROUP)]])
        self._exact = padded.reshape(-1, _GROUP, keys.shape[1])
        self._rough = padded.astype(np.float32)
        groups = self._rough.reshape(self._exact.shape)  # long rows reduce several times faster
        self._largest = np.maximum(groups.max(axis=0), -groups.min(axis=0)).max(axis=0)

    def shortlist(self, keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each query: sorted windows, their exact scores, and a bound on any other's score."""
        queries = np.ascontiguousarray(keys.T, np.float32)
        maxima = np.empty((len(self._exact), len(keys)), np.float32)
        for start in range(0, len(self._rough), _TILE):
            tile = (self._rough[start : start + _TILE] @ queries).reshape(-1, _GROUP, len(keys))
            tile.max(axis=1, out=maxima[start // _GROUP : start // _GROUP + len(tile)])
        maxima, kept = np.ascontiguousarray(maxima.T), size + _SPARE
        groups = np.sort(np.argpartition(maxima, -kept, axis=1)[:, -kept:])
        rounding = (len(queries) + 3) * np.finfo(np.float32).eps * (np.abs(keys) @ self._largest)
        bound = np.take_along_axis(maxima, groups, axis=1).min(axis=1) + rounding

        windows = (_GROUP * groups[:, :, None] + np.arange(_GROUP)).reshape(len(keys), -1)
        scores = np.empty(windows.shape, np.float32)
        for row, (own, key) in enumerate(zip(groups, keys, strict=True)):  # each fills the cache
            scores[row] = self._exact[own].reshape(-1, len(key)) @ key
        scores[windows >= self._count] = -np.inf
        return windows, scores, bound
