"""What a guide learns from, and fitting it so that its errors on past windows are out of sample."""

import copy
import inspect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whm_core.errors import WhmError
from whm_core.protocol.retriever import Guide, History
from whm_core.protocol.windows import Windows, futures, pasts

LONG_PAST = 2048
FOLDS = 4
_SPANS = 4, 16, 64, 256, 1024
_DAY = 86_400
_CLOCKS = np.array([_DAY, _DAY / 2, _DAY / 3, _DAY / 4, 7 * _DAY, 3.5 * _DAY])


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


@dataclass(frozen=True)
class Examples:
    """Past windows as a guide learns from them."""

    inputs: np.ndarray
    unit: np.ndarray  # (windows, 1)
    future: np.ndarray
    time: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.inputs[rows], self.unit[rows], self.future[rows], self.time[rows])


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


def describe(
    history: History, past: np.ndarray, channel: np.ndarray, time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A guide's inputs, and the unit that they and its forecast are in.

    A past longer than the task's lookback also brings in its cycles and the calendar.
    """
    past = past / history.scale
    lookback, change = history.settings.lookback, past - past[:, -1:]
    unit = np.sqrt(np.square(change[:, -lookback:]).mean(axis=1, keepdims=True)) + 0.05
    levels = np.column_stack([past[:, -1], past[:, -lookback:].mean(axis=1)])
    columns = [change[:, -lookback:] / unit, np.arcsinh(levels), np.log(unit)]
    if past.shape[1] > lookback:
        angles = 2 * np.pi * history.calendar[time, None] / _CLOCKS
        columns += [np.arcsinh(cycle / unit) for cycle in _cycles(history, change)]
        columns += [np.log(volatility(past)) / 2 + 1, np.sin(angles), np.cos(angles)]
    columns.append(channel[:, None] == np.arange(len(history.values)))
    return np.hstack(columns, dtype=np.float32), unit * history.scale


def summaries(history: History, inputs: np.ndarray) -> np.ndarray:
    """The few of `describe`'s inputs that sum up a past: level, size, volatility, any calendar."""
    lookback, channels = history.settings.lookback, len(history.values)
    past, size, long = np.split(inputs[:, :-channels], [lookback, lookback + 3], axis=1)
    if not long.shape[1]:
        return np.hstack([size, np.log(volatility(past))])
    return np.hstack([size, long[:, -len(_SPANS) - 2 * len(_CLOCKS) :]])


def volatility(past: np.ndarray) -> np.ndarray:
    """The mean size of a step, over five ever longer stretches of the past."""
    steps = np.abs(np.diff(past[:, -1025:]))
    return np.column_stack([steps[:, -n:].mean(axis=1) for n in _SPANS]) + 0.003


def _cycles(history: History, past: np.ndarray) -> list[np.ndarray]:
    """What happened in earlier days and weeks at the times that are about to come."""
    step = np.median(np.diff(history.calendar[:100]))
    day = max(1, round(_DAY / step))
    ahead = np.arange(-1, history.settings.horizon)

    def fold(period: int, most: int) -> np.ndarray:
        count = min(most, past.shape[1] // period)
        return past[:, -count * period :].reshape(len(past), count, period)

    columns = []
    if day <= past.shape[1]:
        period = day if day > 1 else 7
        cycles = fold(period, 28)
        columns += [cycles[:, -n:].mean(axis=1)[:, ahead % period] for n in (1, 7, 28)]
        columns += [cycles[:, -7:].std(axis=1)[:, ahead % period], cycles[:, -14:].mean(axis=2)]
    if 1 < day <= past.shape[1] // 28:
        columns.append(fold(7 * day, 4).mean(axis=1)[:, ahead % (7 * day)])
    return columns


@dataclass(frozen=True)
class Forecaster:
    """A weighted sum of fitted guides. With none, it forecasts no change."""

    members: Sequence[tuple[float, Guide]]
    horizon: int

    def __call__(self, inputs: np.ndarray, unit: np.ndarray) -> np.ndarray:
        forecast = np.zeros((len(inputs), self.horizon), np.float32)
        for weight, guide in self.members:
            said = np.asarray(guide.predict(inputs))
            if said.size != forecast.size or not np.isfinite(said).all():
                raise WhmError(
                    f"{type(guide).__name__}.predict must return finite numbers of shape "
                    f"{forecast.shape}; it returned shape {said.shape}."
                )
            forecast += weight * said.reshape(forecast.shape) * unit
        return forecast


def fit_one(guide: Guide, examples: Examples) -> Guide:
    """A fitted copy: the caller's guide is left as it was."""
    fitted, unit = copy.deepcopy(guide), examples.unit
    weighted = "sample_weight" in inspect.signature(fitted.fit).parameters
    options = {"sample_weight": np.square(unit[:, 0])} if weighted else {}
    fitted.fit(examples.inputs, examples.future / unit, **options)
    return fitted


def fit_guide(
    guides: Sequence[Guide], examples: Examples, *, power: int
) -> tuple[Forecaster, np.ndarray | None]:
    """A blend of the guides, and its forecast for each example from fits that never saw it.

    Time is cut into folds, and each guide is fitted once without each. New windows get the mean of
    those fits. The blend has the least out-of-fold mean of |error| ** `power`.

    A pretrained guide is returned as it is, with no forecasts.
    """
    time, horizon = examples.time, examples.future.shape[1]
    if getattr(guides[0], "pretrained", False):
        return Forecaster([(1, fit_one(guides[0], examples))], horizon), None
    fold = (time - time.min()) * FOLDS // (np.ptp(time) + 1)
    folds = [np.flatnonzero(fold == number) for number in np.unique(fold)]
    forecasts = np.empty((len(guides), *examples.future.shape), np.float32)
    fits: list[list[Guide]] = [[] for _ in guides]
    for held in folds:
        # Windows whose futures share a step with the fold's are left out too.
        apart = (time <= time[held].min() - horizon) | (time >= time[held].max() + horizon)
        if not apart.any():
            raise WhmError(f"The history is too short to fit a guide for horizon {horizon}.")
        others = examples[apart]
        for number, guide in enumerate(guides):
            fits[number].append(fit_one(guide, others))
            alone = Forecaster([(1, fits[number][-1])], horizon)
            forecasts[number, held] = alone(examples.inputs[held], examples.unit[held])
    weights = _blend(forecasts, examples.future, folds, power)
    members = [
        (w / len(folds), fit) for w, own in zip(weights, fits, strict=True) if w for fit in own
    ]
    return Forecaster(members, horizon), np.tensordot(weights, forecasts, 1)


def _blend(
    forecasts: np.ndarray, future: np.ndarray, folds: list[np.ndarray], power: int
) -> np.ndarray:
    """Weights in tenths, summing to at most 1. What is left over goes to the no-change forecast.

    Only a blend that beats no change in every fold is considered, so that luck is not taken for
    skill on a series that has none to offer.
    """
    tenths = itertools.product(range(11), repeat=len(forecasts))
    grid = np.array([mix for mix in tenths if sum(mix) <= 10], np.float32) / 10
    errors = np.empty((len(grid), len(folds)))
    for number, rows in enumerate(folds):
        some = rows[:: -(-len(rows) // 5000)]
        said, truth = forecasts[:, some], future[some]
        errors[:, number] = [
            np.mean(np.abs(np.tensordot(w, said, 1) - truth) ** power) for w in grid
        ]
    return grid[np.where((errors <= errors[0]).all(axis=1), errors.mean(axis=1), np.inf).argmin()]
