"""Retrieving from the bank: once for each window, since nothing that ranks it is still learning."""

from collections.abc import Callable

import numpy as np
import torch

from whm_core.errors import WhmError
from whm_core.protocol.context import RobustScaler, context_features
from whm_core.retrieval.learned import Learned
from whm_core.retrieval.network import Lists
from whm_core.retrieval.pattern import pattern_keys
from whm_core.retrieval.reranker import score_lists
from whm_core.retrieval.search import Pool, top
from whm_core.studies.pfrp.bank import Bank
from whm_core.studies.pfrp.recipes import Design
from whm_core.studies.pfrp.target import BANK_HORIZON, LOOKBACK, Target, z_scores
from whm_core.studies.pfrp.tasks import as_task
from whm_core.training import Hardware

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


def look_up(
    target: Target, bank: Bank, design: Design, horizon: int, learned: Learned, seed: int
) -> Pool:
    """A value is scaled by all of its 720 steps, so the mask covers those, whatever the horizon."""
    reranked = design.retrieval == "learned"
    count = max(design.top_k, min(100, design.bank_size // 5) if reranked else 0)
    span = BANK_HORIZON if design.masked else None
    pool = best_entries(_likeness(target, bank, design), target, bank.windows, horizon, count, span)
    return _rerank(pool, target, bank, design.top_k, horizon, learned, seed) if reranked else pool


def _likeness(target: Target, bank: Bank, design: Design) -> Likeness:
    """How distances became similarities is not published. Here each is 1 for a perfect match."""
    if design.retrieval == "encoder":
        assert bank.keys is not None
        return by_cosine(bank.keys, bank.windows)
    if design.retrieval == "mse":  # between z-scores it would only repeat Pearson's ranking
        known = target.pasts[bank.windows].astype(float)

        def closeness(windows: np.ndarray) -> np.ndarray:
            asked = target.pasts[windows].astype(float)
            squares = np.square(asked).sum(axis=1)[:, None] + np.square(known).sum(axis=1)
            return 1 / (1 + (squares - 2 * asked @ known.T) / LOOKBACK)

        return closeness
    if design.retrieval == "dtw":
        scaled = z_scores(target.pasts)
        return lambda windows: 1 / (1 + dtw(scaled[windows], scaled[bank.windows]) / LOOKBACK)
    return by_cosine(pattern_keys(target.pasts), bank.windows)


@torch.inference_mode()
def dtw(asked: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The least summed squared gap over all warpings, for each pair, by anti-diagonals."""
    device, steps = Hardware.detect().device, asked.shape[1]
    backwards = torch.tensor(known.T, device=device).flip(0)[:, None]
    rows = max(1, (2**20 if device == "cuda" else 2**11) // len(known))
    distances = []
    for part in torch.tensor(asked.T, device=device)[:, :, None].split(rows, dim=1):
        shape = steps + 1, part.shape[1], len(known)
        older, old = (torch.full(shape, torch.inf, device=device) for _ in range(2))
        older[0] = 0
        for diagonal in range(2 * steps - 1):
            low, high = max(0, diagonal - steps + 1), min(diagonal + 1, steps)
            shift = steps - 1 - diagonal
            cost = (part[low:high] - backwards[low + shift : high + shift]).square_()
            cost += older[low:high].minimum(old[low:high]).minimum(old[low + 1 : high + 1])
            older[low], older[low + 1 : high + 1] = torch.inf, cost
            older, old = old, older
        distances.append(old[steps].cpu())
    return torch.cat(distances).numpy()


def _rerank(
    pool: Pool, target: Target, bank: Bank, k: int, horizon: int, learned: Learned, seed: int
) -> Pool:
    """Learned before its refit, which has learnt from the training rows alone."""
    split, size = (target.train_end, target.validation_end), pool.index.shape[1]
    task = as_task(target, horizon, split, memory_cap=len(bank.windows), pool_size=size, k=k)
    weights = learned.train(task.history, seed)["selected"]
    scale = RobustScaler.fit(context_features(task.history.train.memory.past))
    context = scale(context_features(target.pasts[: len(pool.index)]))
    lists = Lists(
        query_context=context,
        memory_context=context[bank.windows],
        index=pool.index,
        similarity=pool.score,
    )
    scores = score_lists(weights, lists, Hardware.detect().device)
    places = top(scores, k)
    return Pool(*(np.take_along_axis(part, places, axis=1) for part in (pool.index, scores)))
