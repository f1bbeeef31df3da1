"""Narrowing a large memory to a shortlist, so that the exact search has little left to do."""

import numpy as np

_GROUP = 32  # consecutive windows that are kept or dropped together
_SPARE = 16  # groups kept beyond those needed, so that rounding rarely leaves a doubt
_TILE = 32  # the scores of this many groups stay in the processor's cache


def worth_screening(windows: int, size: int, width: int) -> bool:
    """Wide keys are cheaper to multiply all at once than to gather for each query."""
    return windows >= 8 * _GROUP * (size + _SPARE) * max(1, width // 100)


class Screen:
    """The best M windows lie in the M groups with the highest maxima, and maxima are cheap."""

    def __init__(self, keys: np.ndarray) -> None:
        self._count, width = keys.shape
        padded = np.concatenate([keys, keys[[-1] * (-len(keys) % (_TILE * _GROUP))]])
        self._exact = padded.reshape(-1, _GROUP, width)[: -(-len(keys) // _GROUP)]
        # A tile holds each group's first window, then each second: long rows reduce much faster.
        tiles = padded.reshape(-1, _TILE, _GROUP, width).swapaxes(1, 2)
        self._rough = np.ascontiguousarray(tiles, np.float32).reshape(len(tiles), -1, width)
        self._largest = np.maximum(self._rough.max(axis=0), -self._rough.min(axis=0)).max(axis=0)

    def shortlist(self, keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each query: sorted windows, their exact scores, and a bound on any other's score."""
        queries = np.ascontiguousarray(keys.T, np.float32)
        by_tile = np.empty((len(keys), len(self._rough), _TILE), np.float32)
        for number, tile in enumerate(self._rough):
            by_tile[:, number] = (tile @ queries).reshape(_GROUP, _TILE, -1).max(axis=0).T
        maxima, kept = by_tile.reshape(len(keys), -1)[:, : len(self._exact)], size + _SPARE
        groups = np.sort(np.argpartition(maxima, -kept, axis=1)[:, -kept:])
        rounding = (len(queries) + 3) * np.finfo(np.float32).eps * (np.abs(keys) @ self._largest)
        bound = np.take_along_axis(maxima, groups, axis=1).min(axis=1) + rounding

        windows = (_GROUP * groups[:, :, None] + np.arange(_GROUP)).reshape(len(keys), -1)
        scores = np.empty(windows.shape, np.float32)
        for row, (own, key) in enumerate(zip(groups, keys, strict=True)):  # each fills the cache
            scores[row] = self._exact[own].reshape(-1, len(key)) @ key
        scores[windows >= self._count] = -np.inf
        return windows, scores, bound
