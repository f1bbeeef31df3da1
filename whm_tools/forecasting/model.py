"""The one model of a file's series: how it is fitted, and what it makes of any window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from whm_core.guidance.relevance import FOLDS, Relevance, Residuals
from whm_core.protocol.windows import Queries, query_uniforms
from whm_tools.forecasting.effects import MONTH_DAY, Effects, eventful
from whm_tools.forecasting.features import LARGEST, NAMED_SERIES, Features, Summaries
from whm_tools.forecasting.guide import UNSEEN, Examples, Guide
from whm_tools.forecasting.timeline import Timeline
from whm_tools.reading.clock import YEAR

_MOST_EXAMPLES = 60_000
_STEPS_A_WINDOW = 6  # of its steps, so many are learnt from
_GUIDE_STEPS, _RELEVANCE_STEPS = 400, 200  # of training; fewer with little data
_FEWEST_OUTCOMES = 30  # with fewer distinct readings to learn from, nothing is learnt
_ROWS_AT_ONCE = 16_000  # of features, which then stay in the processor's cache
_ROWS_KEPT = 2_000_000  # later rows of a timeline are summarised again when they are needed again


@dataclass(frozen=True, kw_only=True)
class ByWindow:
    """Arrays that each have a row for every window."""

    anchor: np.ndarray

    def __len__(self) -> int:
        return len(self.anchor)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})


@dataclass(frozen=True, kw_only=True)
class Encoded(ByWindow):
    """Windows as the model sees them, a row each. Values are less what is known ahead."""

    centre: np.ndarray  # (windows, steps): the guide's forecast
    spread: np.ndarray  # the size of surprise to expect
    surprise: np.ndarray  # (value − centre) / spread; NaN at gaps and in the future
    effect: np.ndarray
    key: np.ndarray  # (windows, steps, features): the learned relevance
    outline: np.ndarray  # (windows, features): what a reader would compare
    readings: np.ndarray
    unfinished: np.ndarray


class History:
    """A timeline with the effects of what is known ahead taken out, and all its windows."""

    def __init__(self, timeline: Timeline, effects: Effects) -> None:
        self.timeline, self.effects, self.effect = timeline, effects, effects.on(timeline)
        self.values = timeline.values
        if effects.exist:
            self.values = effects.applied(
                self.values, -self.effect, timeline.number[timeline.series]
            )
        self.eventful = eventful(timeline)
        self.known = effects.term_values(timeline.covariates, effects.shown)
        self._parts, self._summaries = list(timeline.parts()), dict[int, Summaries]()

    def describe(
        self, anchor: np.ndarray, step: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Features]]:
        """Some of these rising anchors at a time, with the rows of their steps, and features."""
        step = np.broadcast_to(step, (len(anchor), step.shape[-1]))
        size = max(1, _ROWS_AT_ONCE // step.shape[1])
        for number, (rows, _) in enumerate(self._parts):
            first, end = anchor.searchsorted([rows.start, rows.stop])
            if first < end:
                summaries = self._summarised(number)
            for some in (slice(at, min(at + size, end)) for at in range(first, end, size)):
                features = summaries.describe(anchor[some] - rows.start, step[some])
                yield anchor[some], anchor[some, None] + step[some], features

    def _summarised(self, number: int) -> Summaries:
        if number in self._summaries:
            return self._summaries[number]
        (rows, part), effects = self._parts[number], self.effects
        effect = self.effect[rows] * effects.level[effects.row_of(part.number)][part.series]
        summaries = Summaries(
            part, self.values[rows], self.known[rows], effect if effects.exist else None
        )
        if rows.stop <= _ROWS_KEPT:
            self._summaries[number] = summaries
        return summaries

    def sample(
        self, count: int, standing: np.ndarray, *, allowed: np.ndarray, aligned: float, among: slice
    ) -> np.ndarray:
        """So many of the `allowed` rows, as anchors. `standing` is each series' anchor just then.

        Each has a fixed random priority, so the sample barely changes as rows are added. Windows
        at the point of the cycle where their series now stands are `aligned` times as likely.
        """
        timeline, anchor = self.timeline, among.start + np.flatnonzero(allowed)
        if len(anchor) <= count:
            return anchor
        phase = timeline.slots[:, 0]
        same = phase[anchor] == phase[standing][timeline.series[anchor]]
        priority = self._priority[anchor] + np.float32(np.log(aligned)) * same
        return np.sort(anchor[np.argpartition(-priority, count)[:count]])

    @cached_property
    def age(self) -> np.ndarray:
        return self.timeline.age(np.arange(len(self.values))).astype(np.int32)

    def earliest(self, standing: np.ndarray) -> int:
        """The age of the first windows that are worth having: later, if no series is young."""
        ages = standing - self.timeline.first
        return int(
            np.clip(ages[ages > 0].min() // 4, 1, 2 * max(4, self.timeline.cycles[:, 0].max()))
        )

    def in_future(self, flags: np.ndarray) -> np.ndarray:
        """For each row as an anchor, how many steps of its future are flagged."""
        horizon, total = self.timeline.horizon, np.cumsum(flags, dtype=np.int32)
        total = np.concatenate([[0], total, np.repeat(total[-1], horizon - 1)], dtype=np.int32)
        return total[horizon:] - total[:-horizon]

    @cached_property
    def _priority(self) -> np.ndarray:
        """Gumbel's draws, which lean to recent windows, to rare ones, and to short series."""
        timeline, lengths = self.timeline, self.timeline.traits.length
        length = np.maximum(lengths, np.median(lengths[: timeline.traits.fitted]) / 4)
        priority = np.empty(len(self.values), np.float32)
        for rows, part in self._parts:
            number, age = part.number[part.series], self.age[rows]
            windows = Queries(channel=number, anchor=age, time=age, past=age, context=age)
            draw = -np.log(-np.log(query_uniforms(windows, 0, 1)[:, 0] + 1e-17))
            priority[rows] = draw + 3 * age / length[number] - np.log(length)[number] / 2
        rare = self.eventful | (np.abs(self.known) > 2.3).any(axis=1)
        return priority + np.float32(1.5) * (self.in_future(rare) > 0)


@dataclass(frozen=True, kw_only=True)
class Model:
    effects: Effects
    guide: Guide | None = None  # None if there was too little to learn from
    relevance: Relevance | None = None
    edges: np.ndarray  # the times at which blocks begin
    periods: float = 0  # how many separate horizons it learnt from

    @classmethod
    def fit(cls, history: History) -> Self:
        timeline, untaught = history.timeline, cls(effects=history.effects, edges=np.empty(0, int))
        forecasts, inputs, target, importance, row, step = _examples(history)
        if (outcomes := len(np.unique(row))) < _FEWEST_OUTCOMES:
            return untaught
        time = timeline.time[row]
        edges = np.quantile(time, np.arange(1, 2 * FOLDS) / (2 * FOLDS), method="lower")
        if len(np.unique((block := edges.searchsorted(time)) % FOLDS)) < FOLDS:
            return untaught
        # Series that run side by side share much of their luck, so they count as few.
        lengths = timeline.now - timeline.first
        periods = float(lengths.mean() / timeline.horizon * len(lengths) ** 0.25)
        examples = Examples(
            inputs=inputs,
            forecasts=forecasts,
            target=target.astype(np.float32),
            importance=(importance / importance.mean()).astype(np.float32),
            number=timeline.number[timeline.series[row]],
            block=block,
            periods=periods,
        )
        effort = np.clip(np.sqrt(outcomes / 10_000), 0.2, 1)
        named = len(lengths) * (1 < len(lengths) <= NAMED_SERIES)
        guide = Guide.fit(examples, named, int(_GUIDE_STEPS * effort))
        centre = guide(inputs, examples.number, examples.fold)
        residuals = Residuals(
            inputs=_with_centre(guide, inputs, centre),
            residual=examples.target - centre,
            importance=examples.importance,
            step=step,
            block=block,
        )
        noise = min(0.3 + 6 / periods, 2)
        relevance = Relevance.fit(residuals, int(_RELEVANCE_STEPS * effort), noise=noise)
        return replace(untaught, guide=guide, relevance=relevance, edges=edges, periods=periods)

    def encode(self, history: History, anchor: np.ndarray, steps: int) -> Encoded:
        """The windows at these rising anchors, over their first steps."""
        described = history.describe(anchor, np.arange(steps))
        return Encoded.joined([self._encoded(history, *some) for some in described])

    def _encoded(
        self, history: History, anchor: np.ndarray, rows: np.ndarray, features: Features
    ) -> Encoded:
        timeline, shape = history.timeline, rows.shape
        centre, spread, key = features.base, features.unit, np.zeros((*shape, 1), np.float32)
        if self.guide and self.relevance:
            number, traits = timeline.number[timeline.series[rows]], timeline.traits
            learnt = (number < traits.fitted) & (history.age[rows] < traits.length[number])
            fold = np.where(learnt, self.edges.searchsorted(timeline.time[rows]) % FOLDS, UNSEEN)
            inputs = features.inputs.reshape(rows.size, -1)
            move = self.guide(inputs, number.ravel(), fold.ravel())
            key, scale = self.relevance(_with_centre(self.guide, inputs, move))
            centre, spread = centre + spread * move.reshape(shape), spread * scale.reshape(shape)
        surprise = ((history.values[rows] - centre) / spread).clip(-LARGEST, LARGEST)
        expected = (centre - centre.mean(axis=1, keepdims=True)) / features.usual_unit
        outline = [features.outline, np.arcsinh(expected.max(axis=1, keepdims=True)) / 2]
        return Encoded(
            anchor=anchor,
            centre=centre.astype(np.float32),
            spread=spread.astype(np.float32),
            surprise=surprise.astype(np.float32),
            effect=history.effect[rows],
            key=key.reshape(*shape, -1),
            outline=np.hstack([*outline, _occasion(history, rows)], dtype=np.float32),
            readings=features.readings,
            unfinished=features.unfinished,
        )


def _examples(history: History) -> tuple[Any, ...]:
    """The number of simple forecasts, and each example's inputs, target, weight, row and step."""
    timeline, horizon = history.timeline, history.timeline.horizon
    steps = min(horizon, _STEPS_A_WINDOW)
    allowed = history.in_future(~np.isnan(history.values)) > 0
    allowed &= history.age >= history.earliest(timeline.now)
    allowed &= history.age < (timeline.now - timeline.first)[timeline.series]
    count, cycle = _MOST_EXAMPLES // steps, timeline.cycles[:, 0].max()
    anchor = history.sample(
        count, timeline.now, allowed=allowed, aligned=cycle, among=slice(0, None)
    )
    steps = min(horizon, max(steps, _MOST_EXAMPLES // 3 // max(len(anchor), 1)))
    anchor = np.union1d(anchor, timeline.now)  # only to learn which series end unfinished
    draws = np.random.default_rng(0).random((len(anchor), steps))
    step = ((np.arange(steps) + draws) * horizon / steps).astype(int)
    parts, unfinished = [], []
    for some, rows, features in history.describe(anchor, step):
        target = ((history.values[rows] - features.base) / features.unit).clip(-LARGEST, LARGEST)
        # An error in units counts nearly as it would in the series' own values.
        importance = (features.unit / features.usual_unit).clip(0, 10) ** 0.75
        columns = features.inputs, target, importance, rows, rows - some[:, None]
        parts.append([column[~np.isnan(target)] for column in columns])
        unfinished.append(np.intersect1d(some[features.unfinished], timeline.now) - 1)
    inputs, target, importance, row, step = map(np.concatenate, zip(*parts, strict=True))
    importance[np.isin(row, np.concatenate(unfinished))] = 0
    return features.forecasts, inputs, target, importance, row, step


def _with_centre(guide: Guide, inputs: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return np.column_stack([guide.standardised(inputs), np.arcsinh(2 * centre)])


def _occasion(history: History, rows: np.ndarray) -> np.ndarray:
    """The kind of days that each window's future holds, and their covariates' extremes."""
    timeline, known = history.timeline, history.known[rows]
    weekday, middle = timeline.weekday(rows), rows[:, rows.shape[1] // 2]
    columns = [2 * (weekday > 4).mean(axis=1), (weekday == 6).mean(axis=1)]
    columns += [wave / 2 for wave in timeline.waves(middle, YEAR)]
    columns.append(2 * np.sqrt(history.eventful[rows].mean(axis=1)))
    for kind, name in history.effects.names:
        if kind != MONTH_DAY:
            on = timeline.events.get((kind, name), rows[:0, 0])
            steps = on.searchsorted(rows[:, -1], "right") - on.searchsorted(rows[:, 0])
            columns.append(3 * (steps > 0) + np.sqrt(steps / rows.shape[1]))  # it outweighs weather
    weight = 1 / np.sqrt(1 + np.arange(known.shape[2]))  # the strongest come first
    known = np.sinh(known.clip(-2.5, 2.5)) + known / 4  # a degree matters most at the extremes
    extremes = [weight * one(known, axis=1) for one in (np.mean, np.max, np.min)]
    return np.column_stack([*columns, *extremes])
