"""Retrieval for intervals: today's forecast, plus the surprises of relevant times.

A guide forecasts every past window out of sample, which leaves a surprise at each step. An encoder
gives each window a key to be searched by, and a scale for its surprise. `Scenarios` searches by the
forecast and the scale themselves, and `LearnedRelevance` learns its keys and scales on CRPS.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from whm_core.cache import Arrays, cached
from whm_core.errors import WhmError
from whm_core.guidance.crossfit import (
    LONG_PAST,
    Examples,
    Forecaster,
    choose_windows,
    describe,
    fit_guide,
    fit_one,
    make_examples,
    summaries,
)
from whm_core.guidance.guides import Network, Ridge
from whm_core.guidance.relevance import FOLDS, Relevance, Residuals
from whm_core.protocol.retriever import Guide, History, Neighbours
from whm_core.protocol.windows import Queries, Windows, pasts
from whm_core.retrieval.rules import at_random
from whm_core.retrieval.search import Index
from whm_core.threads import one_thread

_LEAST_SPREAD = 0.02  # in training stds: surprises are divided by the spread
_SPREAD_WEIGHT = 2  # in the search, against the forecast's 1

_ROWS = 120_000  # pairs of a window and a step, that relevance learns from
_TRAINING_STEPS = 400
_KEY_STEPS = 8  # a window's key joins those of so many steps, and its scale is interpolated
_LIKENESS = 0.1  # the weight of the forecast and the scale in a key, against the learned part's 1
_BATCH = 1024


@dataclass(frozen=True, kw_only=True)
class Expectations:
    """What is known of windows at their anchors, once the guide has spoken. A row each."""

    inputs: np.ndarray  # the guide's
    unit: np.ndarray
    forecast: np.ndarray
    last: np.ndarray  # the past's last value
    floor: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Expectations":
        return Expectations(**{name: column[rows] for name, column in vars(self).items()})


Encoder = Callable[[Expectations], tuple[np.ndarray, np.ndarray]]  # to keys and scales


@dataclass(frozen=True, kw_only=True)
class Scenarios:
    """Unlike the paper's retrievers, it reads the calendar, a long past and a larger memory."""

    guide: Guide | None = None  # None: a blend of a small network and a ridge regression
    max_windows: int = 200_000  # that the guide learns from; those on the stride are the memory
    random_surprises: bool = False  # a control: take any of the channel's, and do not search
    lookback: int = LONG_PAST  # the task's own holds the guide to that past, with no calendar
    precision: str = "auto"

    batched = True

    def fit(self, history: History, seed: int) -> "FittedScenarios":
        settings = history.settings
        windows = choose_windows(history, self.max_windows, seed)
        own = np.bincount(windows.channel[: windows.on_stride], minlength=len(history.values))
        own = own[np.unique(history.memory.channel)]
        if settings.scope == "same" and own.min() < settings.k:
            raise WhmError(
                f"With max_windows = {self.max_windows}, a channel has only {own.min()} "
                f"episodes, and k is {settings.k}. Raise max_windows, or lower k."
            )
        examples, count = make_examples(history, windows, self.lookback), windows.on_stride
        default: list[Guide] = [self._network(history, seed), Ridge()]
        guides = default if self.guide is None else [self.guide]
        forecaster, expected = fit_guide(guides, examples, power=1)
        if expected is None:  # a pretrained guide is slow, so it is asked about the memory alone
            examples = examples[:count]
            expected = forecaster(examples.inputs, examples.unit)

        channel, anchor = windows.channel[: len(expected)], windows.anchor[: len(expected)]
        limits = hard_limits(history.values)
        known = Expectations(
            inputs=examples.inputs,
            unit=examples.unit,
            forecast=expected,
            last=history.values[channel, anchor - 1],
            floor=limits[0, channel],
        )
        encoder = self._fit_encoder(history, examples, known, seed)
        keys, scale = encoder(known[:count])
        memory = Windows(
            channel=channel[:count],
            anchor=anchor[:count],
            time=windows.time[:count],
            end=windows.end[:count],
            past=pasts(history.values, channel[:count], anchor[:count], settings.lookback),
            context=np.empty((count, 0), np.float32),
            future=examples.future[:count],
        )
        return FittedScenarios(
            history=history,
            forecaster=forecaster,
            encoder=encoder,
            limits=limits,
            memory=memory,
            keys=keys,
            shocks=(memory.future - expected[:count]) / scale,
            random_seed=seed if self.random_surprises else None,
        )

    def _network(self, history: History, seed: int) -> Network:
        return Network(huber=0.02 * history.scale, precision=self.precision, seed=seed)

    def _fit_encoder(
        self, history: History, examples: Examples, known: Expectations, seed: int
    ) -> Encoder:
        """A second network learns how large a surprise to expect at each step."""
        network = replace(self._network(history, seed), passes=1.5)
        sizes = fit_sizes(network, examples, examples.future - known.forecast)

        def encode(known: Expectations) -> tuple[np.ndarray, np.ndarray]:
            spread = sizes(known.inputs, known.unit).clip(0) + _LEAST_SPREAD * history.scale
            return np.hstack([known.forecast, _SPREAD_WEIGHT * spread]), spread

        return encode


@dataclass(frozen=True, kw_only=True)
class FittedScenarios:
    """Called with queries, it gives their episodes and paths."""

    history: History
    forecaster: Forecaster
    encoder: Encoder
    limits: np.ndarray  # (2, channels): floors and ceilings
    memory: Windows
    keys: np.ndarray
    shocks: np.ndarray  # each window's surprise, in units of its own scale
    random_seed: int | None

    def expect(self, queries: Queries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each query's forecast, its key, and the scale of its surprise at each step."""
        inputs, unit = describe(self.history, queries.past, queries.channel, queries.time)
        known = Expectations(
            inputs=inputs,
            unit=unit,
            forecast=self.forecaster(inputs, unit),
            last=queries.past[:, -1],
            floor=self.limits[0, queries.channel],
        )
        return known.forecast, *self.encoder(known)

    def __call__(self, queries: Queries) -> Neighbours:
        (forecast, keys, scale), k = self.expect(queries), self.history.settings.k
        if self.random_seed is None:
            chosen = self._index.search(queries, keys, k).index
        else:
            chosen = at_random(queries, self.memory, k, self.random_seed)
        paths = forecast[:, None] + scale[:, None] * self.shocks[chosen]
        room = self.limits[:, queries.channel] - queries.past[:, -1]
        return Neighbours(self.memory, chosen, paths.clip(*room[:, :, None, None]))

    @cached_property
    def _index(self) -> Index:
        return Index(self.memory, self.keys, by="distance", scope=self.history.settings.scope)


def hard_limits(values: np.ndarray) -> np.ndarray:
    """Each channel's floor and ceiling: an extreme at which it often rests, as solar power at 0."""
    extremes = np.array([values.min(axis=1), values.max(axis=1)])
    count = (values == extremes[:, :, None]).sum(axis=2)
    rests = (count > 0.01 * values.shape[1]) & (count > 2)
    return np.where(rests, extremes, np.array([[-np.inf], [np.inf]], np.float32))


def fit_sizes(guide: Guide, examples: Examples, surprise: np.ndarray) -> Forecaster:
    """A forecast of how large a surprise to expect at each step."""
    fitted = fit_one(guide, replace(examples, future=np.abs(surprise)))
    return Forecaster([(1, fitted)], surprise.shape[1])


class LearnedRelevance(Scenarios):
    """Scenarios, with keys and scales that are learned on a proper score."""

    def _fit_encoder(
        self, history: History, examples: Examples, known: Expectations, seed: int
    ) -> Encoder:
        surprise, rng = examples.future - known.forecast, np.random.default_rng(seed)
        horizon = surprise.shape[1]
        drawn = rng.choice(surprise.size, min(_ROWS, surprise.size), replace=False)
        row, step = np.divmod(drawn, horizon)
        features, unit = step_features(history, known, row, step), known.unit[row, 0]
        mean, std = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float) + 0.01
        # Blocks of time are long beside a future, so that few windows of two blocks overlap.
        times, rank = np.unique(examples.time[row] + step, return_inverse=True)
        blocks = np.clip(len(times) // (4 * horizon), FOLDS, 10 * FOLDS)
        past = Residuals(
            inputs=((features - mean) / std).astype(np.float32),
            residual=surprise[row, step] / unit,
            importance=unit / unit.mean(),
            step=step,
            block=rank * blocks // len(times),
        )
        with one_thread():  # what is cached must not depend on who asked for it
            stored = _fit_relevance(past, seed)
        relevance = Relevance(**{name: a if a.ndim else a.item() for name, a in stored.items()})
        return WindowKeys(history, lambda rows: relevance(((rows - mean) / std).astype(np.float32)))


@cached
def _fit_relevance(past: Residuals, seed: int) -> Arrays:
    return asdict(Relevance.fit(past, _TRAINING_STEPS, seed))


def step_features(
    history: History, known: Expectations, row: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """For each pair of a window and a step."""
    change = known.forecast[row, step]
    level = known.last[row] + change
    headroom = ((level - known.floor[row]) / history.scale).clip(0, 1)
    columns = [np.log1p(step), np.arcsinh(change / known.unit[row, 0])]
    columns += [np.arcsinh(level / history.scale), np.log(headroom + 0.02)]
    return np.column_stack([summaries(history, known.inputs)[row], *columns]).astype(np.float32)


@dataclass(frozen=True)
class WindowKeys:
    """Relevance knows single steps. This gives a whole window a key, and each step a scale."""

    history: History
    relevance: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # of `step_features`

    def __call__(self, known: Expectations) -> tuple[np.ndarray, np.ndarray]:
        count, horizon = known.forecast.shape
        steps = np.unique(np.linspace(0, horizon - 1, _KEY_STEPS).round().astype(int))
        parts = []
        for start in range(0, count, _BATCH):
            some = known[start : start + _BATCH]
            row, column = np.indices((len(some.unit), len(steps))).reshape(2, -1)
            parts.append(self.relevance(step_features(self.history, some, row, steps[column])))
        learned, scale = (np.concatenate(p).reshape(count, -1) for p in zip(*parts, strict=True))
        scale = scale * known.unit
        # Where relevance finds nothing to go by, the episodes are still those most like today.
        likeness = np.hstack([known.forecast[:, steps], scale]) / self.history.scale
        keys = np.hstack([learned, _LIKENESS**0.5 * likeness]) / len(steps) ** 0.5
        between = [np.interp(np.arange(horizon), steps, one) for one in np.eye(len(steps))]
        return keys, scale @ np.array(between, np.float32)
