"""The one task builder: from values and anchors to windows, phases and caps."""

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
_MORE_ROWS = "Use more rows, fewer gaps or a shorter horizon."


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
    """The paper's protocol: a window every `stride` rows, unless its past is flat."""
    lookback, horizon = settings.lookback, settings.horizon
    ends = inner_end, train_end, validation_end, rows = settings.boundaries(len(series.values))
    if inner_end < lookback + horizon or not validation_end < rows <= len(series.values):
        missing = "window in the train memory or test rows"
        raise _too_short(series.name, len(series.values), settings, missing, _MORE_ROWS)
    used, values = _standardise(series, settings, train_end, rows)
    anchors = np.arange(lookback, rows - horizon + 1, settings.stride)
    spread = sliding_window_view(values, lookback, axis=1)[:, :: settings.stride].std(axis=2)
    channel, column = np.nonzero(spread[:, : len(anchors)] >= 1e-5)
    if settings.cache is None:
        settings = replace(settings, cache=series.origin != "user")
    task = build_task(
        values,
        channel,
        anchors[column],
        ends,
        settings,
        dataset=series.name,
        channels=tuple(series.channels[number] for number in used),
        calendar=series.times[:rows],
        observed=None if series.observed is None else series.observed[:rows, used].T,
    )
    return task if series.observed is None or settings.scope == "cross" else with_own_memory(task)


def build_task(
    values: np.ndarray,
    channel: np.ndarray,
    anchor: np.ndarray,
    ends: Sequence[int],
    settings: Settings,
    *,
    dataset: str,
    channels: tuple[str, ...],
    calendar: np.ndarray,
    observed: np.ndarray | None = None,
    clock: np.ndarray | None = None,
    context: np.ndarray | None = None,
    margin: int = 0,
    remedy: str = _MORE_ROWS,
) -> Task:
    """A task from the windows at these channels and anchors, less any that touch a gap.

    - `values` is (channels, rows), on the scale on which futures are to be compared.
    - `ends` are the times at which the first memory, training, validation and the test end.
    - `calendar` has a datetime64 for each time.
    - `observed` is False at the gaps. Without it, they are the NaNs in `values`.
    - `clock` has each value's time, where the channels do not share their rows.
    - `context` has each window's unscaled features, in place of the paper's seven.
    - `margin` is how many steps a query must lie after the start of its phase.
    - `remedy` ends the message for a phase that has no window.
    """
    lookback, horizon = settings.lookback, settings.horizon
    observed = ~np.isnan(values) if observed is None else observed
    whole = whole_windows(observed, channel, anchor, lookback, horizon)
    channel, anchor = channel[whole], anchor[whole]
    context = None if context is None else context[whole]
    if clock is None:
        time, end = anchor, anchor + horizon - 1
        # Copied, since a view would keep the test rows within reach.
        known, values = values[:, : ends[2]].copy(), values[:, : ends[3]]
    else:
        time, end = clock[channel, anchor - 1] + 1, clock[channel, anchor + horizon - 1]
        known, values = (np.where(clock < last, values, np.nan) for last in ends[2:])

    # In the order of SET_NAMES: each phase's memory ends where its queries begin.
    spans = [span for i in range(3) for span in ((0, ends[i]), (ends[i] + margin, ends[i + 1]))]
    members = [np.flatnonzero((time >= first) & (end < last)) for first, last in spans]
    for name, rows in zip(SET_NAMES, members, strict=True):
        if not len(rows):
            raise _too_short(dataset, len(calendar), settings, f"window among the {name}", remedy)
    capped = [_cap(rows, channel, settings, j) for j, rows in enumerate(members)]

    def past(rows: np.ndarray) -> np.ndarray:
        return pasts(values, channel[rows], anchor[rows], lookback)

    floor = np.percentile(past(capped[0]).std(axis=1), 10) if settings.target == "floored" else None

    def future(rows: np.ndarray) -> np.ndarray:
        changes = futures(values, channel[rows], anchor[rows], horizon)
        if settings.target == "fixed":
            return changes
        spread = past(rows).std(axis=1, keepdims=True)
        return changes / (spread + EPSILON if floor is None else np.maximum(spread, floor))

    def cut(rows: np.ndarray) -> Windows:
        seen = past(rows)
        return Windows(
            channel=channel[rows],
            anchor=anchor[rows],
            time=time[rows],
            end=end[rows],
            past=seen,
            context=context_features(seen) if context is None else context[rows],
            future=future(rows),
        )

    def mean_future(rows: np.ndarray) -> np.ndarray:
        return _channel_means(future(rows), channel[rows], len(channels))

    sets = [cut(rows) for rows in capped]
    scale = RobustScaler.fit(sets[0].context)
    sets = [replace(windows, context=scale(windows.context)) for windows in sets]
    asked = members if settings.prior_from == "all" else capped
    history = History(
        settings=settings,
        train=Phase(sets[0], sets[1]),
        validation=Phase(sets[2], sets[3]),
        memory=sets[4],
        values=known,
        train_end=int(ends[1]),
        calendar=calendar.astype("datetime64[s]").astype(np.int64),
        train_mean_future=mean_future(asked[1]),
        mean_future=mean_future(np.concatenate([asked[1], asked[3]])),
        context_scaler=scale,
        aligned=clock is None and bool(observed[:, : ends[2]].all()),
    )
    return Task(
        dataset=dataset if settings.holdout == "test" else validation_name(dataset),
        variant=settings.variant,
        channels=channels,
        history=history,
        queries=sets[5],
        values=values,
    )


def with_own_memory(task: Task) -> Task:
    """Leave out the queries whose channel cannot fill a pool, as when it began late.

    If that would leave a phase no query, all stay, and a search says what is lacking.
    """
    history, least = task.history, task.settings.min_pool or task.settings.pool_size

    def eligible(queries: Windows, memory: Windows) -> Windows:
        enough = np.bincount(memory.channel, minlength=len(task.channels))[queries.channel] >= least
        return queries[enough] if enough.any() else queries

    train, validation = (
        Phase(phase.memory, eligible(phase.queries, phase.memory))
        for phase in (history.train, history.validation)
    )
    return replace(
        task,
        history=replace(history, train=train, validation=validation),
        queries=eligible(task.queries, history.memory),
    )


def whole_windows(
    observed: np.ndarray, channel: np.ndarray, anchor: np.ndarray, lookback: int, horizon: int
) -> np.ndarray:
    """Whether each window lies within the rows, and has a reading in every one."""
    readings = np.pad(observed, ((0, 0), (1, 0))).cumsum(axis=1, dtype=np.int32)
    first, last = np.clip([anchor - lookback, anchor + horizon], 0, observed.shape[1])
    return readings[channel, last] - readings[channel, first] == lookback + horizon


def _channel_means(future: np.ndarray, channel: np.ndarray, channels: int) -> np.ndarray:
    """Each channel's mean future, or no change for a channel that has none."""
    total = np.zeros((channels, future.shape[1]))
    np.add.at(total, channel, future)
    count = np.bincount(channel, minlength=channels)
    return (total / np.maximum(count, 1)[:, None]).astype(np.float32)


def _standardise(
    series: Series, settings: Settings, train_end: int, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The channels in use, and their values on the scale of their training rows."""
    gaps = np.ma.nomask if series.observed is None else ~series.observed[:train_end]
    training = np.ma.array(series.values[:train_end], mask=gaps)
    mean, std = training.mean(axis=0).filled(0), training.std(axis=0).filled(0)
    used = np.flatnonzero(std > 1e-6)
    if not len(used):
        raise WhmError(f"Every channel of {series.name} is constant over its training rows.")
    if settings.max_channels and len(used) > settings.max_channels:
        used = used[np.linspace(0, len(used) - 1, settings.max_channels).astype(int)]
    values = series.values[:rows, used].astype(np.float32)
    values = (values - mean[used].astype(np.float32)) / std[used].astype(np.float32)
    return used, np.ascontiguousarray(values.T)


def _cap(members: np.ndarray, channel: np.ndarray, settings: Settings, j: int) -> np.ndarray:
    cap = settings.query_caps[j // 2] if j % 2 else settings.memory_cap
    if len(members) <= cap:
        return members
    rng = np.random.default_rng(settings.sampling_seed + 10 * settings.horizon + j + 1)
    sample = sample_balanced if settings.sampling == "balanced" else sample_uniform
    return members[sample(channel[members], cap, rng)]


def _too_short(name: str, rows: int, settings: Settings, missing: str, remedy: str) -> WhmError:
    return WhmError(
        f"{name} has {rows} rows, which leaves no {missing} with lookback {settings.lookback} and "
        f"horizon {settings.horizon}. {remedy}"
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
