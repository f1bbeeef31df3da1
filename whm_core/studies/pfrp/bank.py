"""The memory bank: typical training windows with their futures, and retrieval from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whm_core.cache import Arrays, cached
from whm_core.errors import WhmError
from whm_core.retrieval.search import Pool, top
from whm_core.studies.pfrp.encoder import fit_encoder
from whm_core.studies.pfrp.recipes import Design
from whm_core.studies.pfrp.target import Target, z_scores

Likeness = Callable[[np.ndarray], np.ndarray]  # from windows to their scores against each entry
_ROUNDS = 300  # of K-medoids, at most


@dataclass(frozen=True)
class Bank:
    windows: np.ndarray  # its entries
    values: np.ndarray  # (entries, steps): each future in its own mean and std
    keys: np.ndarray  # of every window of the series, since the encoder is frozen


def build_bank(target: Target, design: Design, horizon: int, seed: int = 0) -> Bank:
    """Train the encoder, and keep the medoids of its keys. It serves any horizon that it holds."""
    windows, futures = training_futures(target, design, horizon)
    with target.caching():
        encode = fit_encoder(target.pasts[windows], futures, windows, design.encoding, seed)
        keys = encode(target.pasts)
        medoids = _cluster(keys[windows], design.bank_size)["medoids"]
    return Bank(windows[medoids], futures[medoids], keys)


def training_futures(target: Target, design: Design, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """The windows that a bank is chosen from, and the value that each would have in it."""
    steps = design.bank_steps(target.lookback, horizon)
    windows = target.windows("train", steps)
    if design.bank_size > len(windows):
        raise WhmError(
            f"bank_size = {design.bank_size} is more than the {len(windows)} training windows of "
            f"{target.name}."
        )
    return windows, z_scores(target.futures(steps)[windows])


def look_up(target: Target, bank: Bank, design: Design, horizon: int) -> Pool:
    """Each window's `top_k` entries, found once, since nothing that ranks them is still learning.

    A value is scaled by all of its steps, so the mask covers those, whatever the horizon.
    """
    span = bank.values.shape[1] if design.masked else None
    likeness = by_cosine(bank.keys, bank.windows)
    return best_entries(likeness, target, bank.windows, horizon, design.top_k, span)


def by_cosine(keys: np.ndarray, entries: np.ndarray) -> Likeness:
    known = keys[entries].astype(float).T
    return lambda windows: keys[windows] @ known


def overlaps(
    windows: np.ndarray, entries: np.ndarray, lookback: int, horizon: int, span: int
) -> np.ndarray:
    """Whether an entry, with `span` steps of future, shares a row with a window's future."""
    return (entries < windows + lookback + horizon) & (entries + span > windows)


def best_entries(
    likeness: Likeness,
    target: Target,
    entries: np.ndarray,
    horizon: int,
    count: int,
    span: int | None,
) -> Pool:
    """For every window. With a `span`, a training window gets no entry that overlaps its future.

    Unlike the first paper's search, this lets a training window retrieve from after its future.
    Entries lie in the training rows, so none can overlap a later part's futures.
    """
    total, last = len(target.pasts), target.windows("train", horizon)[-1]
    pool = Pool(np.empty((total, count), np.int32), np.empty((total, count), np.float32))
    for windows in np.array_split(np.arange(total), 1 + total * len(entries) // 2**20):
        scores = likeness(windows).astype(np.float32)
        if span and windows[0] <= last:
            masked = overlaps(windows[:, None], entries, target.lookback, horizon, span)
            scores[masked & (windows[:, None] <= last)] = -np.inf
        if count > len(entries) or np.isneginf(scores).sum(axis=1).max() > len(entries) - count:
            raise WhmError(
                f"A window of {target.name} has fewer than {count} of the {len(entries)} entries "
                "to retrieve from. Raise bank_size, or lower top_k or lookback."
            )
        pool.index[windows] = columns = top(scores, count)
        pool.score[windows] = np.take_along_axis(scores, columns, axis=1)
    return pool


@cached
def _cluster(keys: np.ndarray, count: int) -> Arrays:
    return {"medoids": k_medoids(keys, count)}


def k_medoids(keys: np.ndarray, count: int) -> np.ndarray:
    """The rows of `count` medoids by cosine distance, started from the most central rows.

    Keys have unit length, so one's summed cosine with a cluster is its product with their sum, and
    no matrix of all distances is needed.
    """
    keys = keys.astype(float)
    medoids = np.argsort(-(keys @ keys.sum(axis=0)), kind="stable")[:count]
    cluster, cosine = _nearest(keys, keys[medoids])
    for _ in range(_ROUNDS):
        sums = np.column_stack([np.bincount(cluster, column, count) for column in keys.T])
        centrality = np.einsum("ij,ij->i", keys, sums[cluster])
        order = np.lexsort([-centrality, cluster])
        filled, first = np.unique(cluster[order], return_index=True)
        best = order[first]
        # The margin keeps a medoid in place on a tie, as in every cluster of two.
        better = centrality[best] > np.einsum("ij,ij->i", keys[medoids], sums)[filled] + 1e-5
        moved = filled[better]
        if not len(moved):
            break
        medoids[moved] = best[better]
        orphans = np.isin(cluster, moved)  # any other key can leave only for a medoid that moved
        rival, rival_cosine = _nearest(keys, keys[medoids[moved]])
        leaves = rival_cosine > cosine
        cluster[leaves], cosine[leaves] = moved[rival[leaves]], rival_cosine[leaves]
        cluster[orphans], cosine[orphans] = _nearest(keys[orphans], keys[medoids])
    return np.sort(medoids)


def _nearest(keys: np.ndarray, medoids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts = np.array_split(keys, 1 + len(keys) * len(medoids) // 2**17)
    nearest = np.concatenate([(part @ medoids.T).argmax(axis=1) for part in parts])
    return nearest, np.einsum("ij,ij->i", keys, medoids[nearest])
