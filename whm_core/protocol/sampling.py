"""Cutting a set of windows down to its cap. The order of draws decides the published figures."""

import numpy as np


def sample_balanced(channel: np.ndarray, cap: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted positions of `cap` windows, shared equally between the channels where they allow."""
    order = rng.permutation(np.unique(channel))
    share, extra = divmod(cap, len(order))
    chosen = np.zeros(len(channel), bool)
    for turn, number in enumerate(order):
        own = np.flatnonzero(channel == number)
        chosen[rng.choice(own, min(len(own), share + (turn < extra)), replace=False)] = True
    if short := cap - chosen.sum():
        chosen[rng.choice(np.flatnonzero(~chosen), short, replace=False)] = True
    return np.flatnonzero(chosen)


def sample_uniform(channel: np.ndarray, cap: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice(len(channel), cap, replace=False))
