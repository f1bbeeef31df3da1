"""Each window's best entries, of those that cannot show it its own future."""

from collections.abc import Callable

import numpy as np

from whm_core.errors import WhmError
from whm_core.retrieval.search import Pool, top
from whm_core.studies.pfrp.target import LOOKBACK, Target

Likeness = Callable[[np.ndarray], np.ndarray]  # from windows to their scores against each entry


def overlaps(windows: np.ndarray, entries: np.ndarray, horizon: int, span: int) -> np.ndarray:
    """Whether an entry, with `span` steps of future, shares a row with a window's future."""
    return (entries < windows + LOOKBACK + horizon) & (entries + span > windows)


def best_entries(
    likeness: Likeness,
    target: Target,
    entries: np.ndarray,
    horizon: int,
    count: int,
    span: int | None,
) -> Pool:
    """For every window. With a `span`, a training window gets no entry that overlaps its future.

    Entries lie in the training rows, so none can overlap a later part's futures.
    """
    total, training = len(target.futures(horizon)), len(target.windows("train", horizon))
    pool = Pool(np.empty((total, count), np.int32), np.empty((total, count), np.float32))
    for windows in np.array_split(np.arange(total), 1 + total * len(entries) // 2**20):
        scores = likeness(windows).astype(np.float32)
        if span and windows[0] < training:
            masked = overlaps(windows[:, None], entries, horizon, span)
            scores[masked & (windows[:, None] < training)] = -np.inf
        if count > len(entries) or np.isneginf(scores).sum(axis=1).max() > len(entries) - count:
            raise WhmError(
                f"A window of {target.name} has fewer than {count} of the {len(entries)} entries "
                "to retrieve from. Raise bank_size, or lower top_k."
            )
        pool.index[windows] = columns = top(scores, count)
        pool.score[windows] = np.take_along_axis(scores, columns, axis=1)
    return pool


def by_cosine(keys: np.ndarray, entries: np.ndarray) -> Likeness:
    known = keys[entries].astype(float).T
    return lambda windows: keys[windows] @ known
