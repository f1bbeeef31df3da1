"""Retrieving from the bank: once for each window, since nothing that ranks it is still learning."""

import numpy as np

from whm_core.protocol.windows import RobustScaler, context_features
from whm_core.retrieval.network import Lists
from whm_core.retrieval.pattern import pattern_keys
from whm_core.retrieval.reranker import Learned, score_lists
from whm_core.retrieval.search import Pool, top
from whm_core.studies.pfrp.bank import Bank
from whm_core.studies.pfrp.dtw import dtw_table
from whm_core.studies.pfrp.entries import Likeness, best_entries, by_cosine
from whm_core.studies.pfrp.recipes import Design
from whm_core.studies.pfrp.target import BANK_HORIZON, LOOKBACK, Target, z_scores
from whm_core.studies.pfrp.tasks import as_task
from whm_core.training import Hardware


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
        distance = dtw_table(scaled, scaled[bank.windows], Hardware.detect().device)["distance"]
        return lambda windows: 1 / (1 + distance[windows] / LOOKBACK)
    return by_cosine(pattern_keys(target.pasts), bank.windows)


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
    return Pool(pool.index, scores).take(top(scores, k))
