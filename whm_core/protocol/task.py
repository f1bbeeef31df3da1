"""From a series to a task: channels, windows, phases and caps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whm_core.data.series import Series
from whm_core.errors import WhmError
from whm_core.protocol.retriever import History, Phase
from whm_core.protocol.settings import Settings, validation_name
from whm_core.protocol.windows import (
    EPSILON,
    Queries,
    RobustScaler,
    Windows,
    context_features,
    futures,
    pasts,
)

SET_NAMES = tuple(
    f"{phase} {role}" for phase in ("train", "validation", "test") for role in ("memory", "queries")
)


@dataclass(frozen=True, kw_only=True)
class Task:
    """One data set at one horizon. A retriever is handed `history` and `ask()`, never the task."""

    dataset: str
    variant: str  # names the task's setting in result tables
    channels: tuple[str, ...]
    history: History
    queries: Windows
    values: np.ndarray  # (channels, rows), standardised

    @property
    def settings(self) -> Settings:
        return self.history.settings

    def ask(self, lookback: int | None = None) -> Queries:
        """The test queries as a retriever sees them."""
        queries = self.queries.without_futures()
        if lookback is None:
            return queries
        return replace(queries, past=pasts(self.values, queries.channel, queries.anchor, lookback))

    def sizes(self) -> dict[str, int]:
        phases = (
            self.history.train,
            self.history.validation,
            Phase(self.history.memory, self.queries),
        )
        sets = (windows for phase in phases for windows in (phase.memory, phase.queries))
        return dict(zip(SET_NAMES, map(len, sets), strict=True))


def make_task(series: Series, settings: Settings) -> Task:
    lookback, horizon = settings.lookback, settings.horizon
    inner_end, train_end, validation_end, rows = settings.boundaries(len(series.values))
    if inner_end < lookback + horizon or not validation_end < rows <= len(series.values):
        raise WhmError(_too_short(series, settings, "window in the train memory or test rows"))
    channels, values = _standardise(series, settings, train_end, rows)

    anchors = np.arange(lookback, rows - horizon + 1, settings.stride)
    spread = sliding_window_view(values, lookback, axis=1)[:, :: settings.stride].std(axis=2)
    channel, column = np.nonzero(spread[:, : len(anchors)] >= 1e-5)
    anchor, spread = anchors[column], spread[channel, column]

    spans = set_spans([inner_end, train_end, validation_end, rows])
    whole = [np.flatnonzero((anchor >= first) & (anchor + horizon <= end)) for first, end in spans]
    for name, members in zip(SET_NAMES, whole, strict=True):
        if not len(members):
            raise WhmError(_too_short(series, settings, f"window among the {name}"))
    capped = [_cap(members, channel, settings, j) for j, members in enumerate(whole)]

    unit = {
        "fixed": np.ones_like(spread),
        "local": spread + EPSILON,
        "floored": np.maximum(spread, np.percentile(spread[capped[0]], 10)),
    }[settings.target]

    def future(members: np.ndarray) -> np.ndarray:
        return futures(values, channel[members], anchor[members], horizon) / unit[members, None]

    def cut(members: np.ndarray) -> Windows:
        past = pasts(values, channel[members], anchor[members], lookback)
        return Windows(
            channel=channel[members],
            anchor=anchor[members],
            time=anchor[members],  # the channels share their rows, so rows serve as the clock
            end=anchor[members] + horizon - 1,
            past=past,
            context=context_features(past),
            future=future(members),
        )

    def mean_future(members: np.ndarray) -> np.ndarray:
        return channel_means(future(members), channel[members], len(channels))

    sets = [cut(members) for members in capped]
    scale = RobustScaler.fit(sets[0].context)
    sets = [replace(windows, context=scale(windows.context)) for windows in sets]
    asked = whole if settings.prior_from == "all" else capped
    history = History(
        settings=settings,
        train=Phase(sets[0], sets[1]),
        validation=Phase(sets[2], sets[3]),
        memory=sets[4],
        values=values[:, :validation_end].copy(),  # a view would keep the test rows within reach
        train_end=train_end,
        calendar=series.times[:rows].astype("datetime64[s]").astype(np.int64),
        train_mean_future=mean_future(asked[1]),
        mean_future=mean_future(np.concatenate([asked[1], asked[3]])),
    )
    return Task(
        dataset=series.name if settings.holdout == "test" else validation_name(series.name),
        variant=settings.variant,
        channels=channels,
        history=history,
        queries=sets[5],
        values=values,
    )


def set_spans(ends: Sequence[int]) -> list[tuple[int, int]]:
    """In the order of SET_NAMES: each phase's memory ends where its queries begin."""
    return [span for i in range(3) for span in ((0, ends[i]), (ends[i], ends[i + 1]))]


def channel_means(future: np.ndarray, channel: np.ndarray, channels: int) -> np.ndarray:
    """Each channel's mean future, or no change for a channel that has none."""
    total = np.zeros((channels, future.shape[1]))
    np.add.at(total, channel, future)
    count = np.bincount(channel, minlength=channels)
    return (total / np.maximum(count, 1)[:, None]).astype(np.float32)


def _standardise(
    series: Series, settings: Settings, train_end: int, rows: int
) -> tuple[tuple[str, ...], np.ndarray]:
    """The channels in use, and their values on the scale of their training rows."""
    mean, std = series.values[:train_end].mean(axis=0), series.values[:train_end].std(axis=0)
    used = np.flatnonzero(std > 1e-6)
    if not len(used):
        raise WhmError(f"Every channel of {series.name} is constant over its training rows.")
    if settings.max_channels and len(used) > settings.max_channels:
        used = used[np.linspace(0, len(used) - 1, settings.max_channels).astype(int)]
    values = series.values[:rows, used].astype(np.float32)
    values = (values - mean[used].astype(np.float32)) / std[used].astype(np.float32)
    return tuple(series.channels[number] for number in used), np.ascontiguousarray(values.T)


def _cap(members: np.ndarray, channel: np.ndarray, settings: Settings, j: int) -> np.ndarray:
    cap = settings.query_caps[j // 2] if j % 2 else settings.memory_cap
    if len(members) <= cap:
        return members
    rng = np.random.default_rng(settings.sampling_seed + 10 * settings.horizon + j + 1)
    sample = sample_balanced if settings.sampling == "balanced" else sample_uniform
    return members[sample(channel[members], cap, rng)]


def _too_short(series: Series, settings: Settings, missing: str) -> str:
    return (
        f"{series.name} has {len(series.values)} rows, which leaves no {missing} with lookback "
        f"{settings.lookback} and horizon {settings.horizon}. Use more rows or a shorter horizon."
    )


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
