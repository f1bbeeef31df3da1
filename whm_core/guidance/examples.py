"""The past windows that a guide learns from."""

import numpy as np

from whm_core.errors import WhmError
from whm_core.guidance.crossfit import Examples
from whm_core.guidance.inputs import describe
from whm_core.protocol.retriever import History
from whm_core.protocol.windows import futures, pasts


def choose_windows(history: History, most: int, seed: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Channels and anchors of at most `most` windows, and how many of the first lie on the stride.

    Up to 60% are on the task's stride, where queries are asked. The rest fall in between.
    """
    settings, (channels, rows) = history.settings, history.values.shape
    rng, anchors = (
        np.random.default_rng(seed),
        np.arange(settings.lookback, rows - settings.horizon + 1),
    )
    on_stride = (anchors - settings.lookback) % settings.stride == 0

    def sample(among: np.ndarray, count: int) -> np.ndarray:
        total = channels * len(among)
        chosen = np.sort(rng.choice(total, min(count, total), replace=False))
        channel, column = np.divmod(chosen, max(len(among), 1))
        return np.array([channel, among[column]])

    first = sample(anchors[on_stride], int(0.6 * most))
    channel, anchor = np.hstack([first, sample(anchors[~on_stride], most - first.shape[1])])
    return channel, anchor, first.shape[1]


def make_examples(
    history: History, channel: np.ndarray, anchor: np.ndarray, steps: int
) -> Examples:
    """The windows at these anchors, each described from `steps` of its past."""
    if history.settings.target != "fixed":
        raise WhmError('A guide forecasts on the channel\'s own scale, so it needs target="fixed".')
    padded = np.pad(history.values, ((0, 0), (steps, 0)), mode="edge")  # once, not for each part
    parts = [
        describe(
            history,
            pasts(padded, channel[rows], anchor[rows] + steps, steps),
            channel[rows],
            anchor[rows],
        )
        for rows in np.array_split(np.arange(len(anchor)), 1 + len(anchor) * steps // 2**19)
    ]
    inputs, unit = map(np.concatenate, zip(*parts, strict=True))
    future = futures(history.values, channel, anchor, history.settings.horizon)
    return Examples(inputs, unit, future, anchor)
