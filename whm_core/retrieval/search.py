"""The one search: exact, admissible, and with ties going to the lower window number."""

from dataclasses import dataclass

import numpy as np

from whm_core.errors import WhmError
from whm_core.protocol.windows import Queries, Windows, admissible

_SCORES_AT_ONCE = 2**22
_GROUP = 32  # consecutive windows that are kept or dropped together
_SPARE = 16  # groups kept beyond those needed, so that rounding rarely leaves a doubt
_TILE = 32  # the scores of this many groups stay in the processor's cache


@dataclass(frozen=True)
class Pool:
    """Each query's candidates, best first. A short pool repeats its best, with a score of −∞."""

    index: np.ndarray  # (queries, size) rows of the memory
    score: np.ndarray

    def take(self, places: np.ndarray) -> "Pool":
        return Pool(
            *(np.take_along_axis(part, places, axis=1) for part in (self.index, self.score))
        )

    def best(self, score: np.ndarray, k: int) -> np.ndarray:
        """The memory rows of the k candidates that another score ranks highest."""
        best = np.empty((len(score), k), self.index.dtype)
        for rows in _batches(np.arange(len(score)), _SCORES_AT_ONCE // score.shape[1]):
            by_number = np.argsort(self.index[rows], axis=1)
            real = np.where(np.isneginf(self.score[rows]), -np.inf, score[rows])
            places = np.take_along_axis(
                by_number, top(np.take_along_axis(real, by_number, axis=1), k), axis=1
            )
            best[rows] = np.take_along_axis(self.index[rows], places, axis=1)
        return best


def top(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's highest scores, best first, and lower columns first on a tie."""
    if np.isnan(scores).any():
        raise WhmError("A retriever's scores hold NaN, so its candidates cannot be ranked.")
    bar = np.partition(scores, -count, axis=1)[:, [-count]]
    keep = scores >= bar
    surplus = np.count_nonzero(keep, axis=1) - count
    if len(crowded := np.flatnonzero(surplus)):
        tied = scores[crowded] == bar[crowded]
        places_from_last = tied[:, ::-1].cumsum(axis=1)[:, ::-1]
        keep[crowded] &= ~(tied & (places_from_last <= surplus[crowded, None]))
    columns = (np.flatnonzero(keep) % scores.shape[1]).reshape(-1, count)
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


class Index:
    """A memory with one key a window, searched by "dot" product or by squared "distance"."""

    def __init__(self, memory: Windows, keys: np.ndarray, *, by: str, scope: str) -> None:
        if by not in ("dot", "distance"):
            raise WhmError(f'An index is searched by "dot" or by "distance", not by {by!r}.')
        self._by, self._scope = by, scope
        self._width = keys.shape[1]
        self._groups = {
            group: (rows, keys[rows], memory.end[rows]) for group, rows in self._split(memory)
        }

    def search(
        self, queries: Queries, keys: np.ndarray, size: int, *, at_least: int | None = None
    ) -> Pool:
        """Too few admissible windows is an error, unless there are `at_least` so many."""
        if keys.shape != (len(queries), self._width):
            raise WhmError(
                f"The memory's keys have {self._width} columns, so the {len(queries)} queries need "
                f"a row of that width each, and not an array of shape {keys.shape}."
            )
        shape = len(queries), size
        pool = Pool(np.empty(shape, np.int32), np.full(shape, -np.inf, np.float32))
        for group, asking in self._split(queries):
            rows, memory_keys, ends = self._groups.get(group, (asking[:0], keys[:0], asking[:0]))
            earliest, needed = queries.time[asking].min(), at_least or size
            if (available := np.count_nonzero(admissible(earliest, ends))) < needed:
                where = f"channel {group}" if self._scope == "same" else "any channel"
                raise WhmError(
                    f"The query at row {earliest} has {available} admissible windows in {where}, "
                    f"fewer than the {needed} asked for. Use more rows, a shorter stride or a "
                    "smaller pool."
                )
            memory_keys, count = self._widen(memory_keys, memory=True), min(size, len(rows))
            many = len(asking) >= 64 and worth_screening(len(rows), size, self._width)
            if many and available == len(rows):
                asking = self._search_screened(asking, keys, Screen(memory_keys), rows, pool)
            if len(asking):
                memory_keys = memory_keys.astype(np.float64, copy=False)
            for batch in _batches(asking, _SCORES_AT_ONCE // len(rows)):
                # Summed in float64 and then rounded, a score does not depend on its batch.
                scores = (self._widen(keys[batch], memory=False) @ memory_keys.T).astype(np.float32)
                if available < len(rows):
                    scores[~admissible(queries.time[batch, None], ends)] = -np.inf
                columns = top(scores, count)
                pool.index[batch, :count] = rows[columns]
                pool.score[batch, :count] = np.take_along_axis(scores, columns, axis=1)
        np.copyto(pool.index, pool.index[:, :1], where=np.isneginf(pool.score))
        return pool

    def _search_screened(
        self, asking: np.ndarray, keys: np.ndarray, screen: "Screen", rows: np.ndarray, pool: Pool
    ) -> np.ndarray:
        """Fill in the pools, and return the queries whose shortlists cannot be proved complete."""
        doubtful, size = [], pool.index.shape[1]
        for batch in _batches(asking, 256):
            windows, scores, bound = screen.shortlist(self._widen(keys[batch], memory=False), size)
            columns = top(scores, size)
            pool.index[batch] = rows[np.take_along_axis(windows, columns, axis=1)]
            pool.score[batch] = np.take_along_axis(scores, columns, axis=1)
            doubtful.append(batch[pool.score[batch, -1] <= bound])
        return np.concatenate(doubtful)

    def _widen(self, keys: np.ndarray, *, memory: bool) -> np.ndarray:
        """Keys whose dot product is the score: −‖q − m‖² = [2q, −‖q‖², −1] · [m, 1, ‖m‖²]."""
        if self._by == "dot":
            return keys if memory else keys.astype(np.float64)  # a screen converts few of them
        keys = keys.astype(np.float64)
        length, ones = np.einsum("ij,ij->i", keys, keys), np.ones(len(keys))
        return np.column_stack((keys, ones, length) if memory else (2 * keys, -length, -ones))

    def _split(self, windows: Queries) -> list[tuple[int, np.ndarray]]:
        """The rows of each group that is searched together."""
        group = windows.channel if self._scope == "same" else np.zeros(len(windows), int)
        order = np.argsort(group, kind="stable")
        names, starts = np.unique(group[order], return_index=True)
        return list(zip(names.tolist(), np.split(order, starts)[1:], strict=True))


def _batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    size = max(1, size)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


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
