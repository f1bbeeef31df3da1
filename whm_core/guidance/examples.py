"""The past windows that a guide learns from."""

from dataclasses import dataclass

import numpy as np

from whm_core.errors import WhmError
from whm_core.guidance.crossfit import Examples
from whm_core.guidance.inputs import describe
from whm_core.protocol.retriever import History
from whm_core.protocol.windows import Windows, futures, pasts


@dataclass(frozen=True)
class Anchors:
    """Where some past windows lie. The first `on_stride` are on the task's stride."""

    channel: np.ndarray
    anchor: np.ndarray
    time: np.ndarray
    end: np.ndarray
    on_stride: int

    @classmethod
    def of(cls, *sets: Windows) -> "Anchors":
        channel, anchor, time, end = np.hstack([[w.channel, w.anchor, w.time, w.end] for w in sets])
        return cls(channel, anchor, time, end, len(anchor))


def choose_windows(history: History, most: int, seed: int) -> Anchors:
    """At most `most` windows: up to 60% on the stride, where queries fall, and the rest between."""
    settings, (channels, rows) = history.settings, history.values.shape
    rng = np.random.default_rng(seed)

    def draw(total: int, count: int) -> np.ndarray:
        return np.sort(rng.choice(total, min(count, total), replace=False))

    if not history.aligned:  # only the memory says which of such channels' windows are sound
        return Anchors.of(history.memory[draw(len(history.memory), most)])

    def sample(among: np.ndarray, count: int) -> np.ndarray:
        channel, column = np.divmod(draw(channels * len(among), count), max(len(among), 1))
        return np.array([channel, among[column]])

    anchors = np.arange(settings.lookback, rows - settings.horizon + 1)
    on_stride = (anchors - settings.lookback) % settings.stride == 0
    first = sample(anchors[on_stride], int(0.6 * most))
    channel, anchor = np.hstack([first, sample(anchors[~on_stride], most - first.shape[1])])
    return Anchors(channel, anchor, anchor, anchor + settings.horizon - 1, first.shape[1])


def make_examples(history: History, windows: Anchors, steps: int) -> Examples:
    """The windows at these anchors, each described from `steps` of its past."""
    if history.settings.target != "fixed":
        raise WhmError('A guide forecasts on the channel\'s own scale, so it needs target="fixed".')
    channel, anchor = windows.channel, windows.anchor
    padded = np.pad(history.values, ((0, 0), (steps, 0)), mode="edge")  # once, not for each part
    parts = [
        describe(
            history,
            pasts(padded, channel[rows], anchor[rows] + steps, steps),
            channel[rows],
            windows.time[rows],
        )
        for rows in np.array_split(np.arange(len(anchor)), 1 + len(anchor) * steps // 2**19)
    ]
    inputs, unit = map(np.concatenate, zip(*parts, strict=True))
    future = futures(history.values, channel, anchor, history.settings.horizon)
    return Examples(inputs, unit, future, windows.time)
