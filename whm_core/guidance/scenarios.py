"""Scenarios: today's forecast, plus the surprises of times when the guide expected the same."""

from dataclasses import dataclass, replace

import numpy as np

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
)
from whm_core.guidance.guides import Network, Ridge
from whm_core.protocol.retriever import Guide, History, Neighbours, Retrieve
from whm_core.protocol.windows import Queries, Windows, pasts
from whm_core.retrieval.rules import at_random
from whm_core.retrieval.search import Index

_LEAST_SPREAD = 0.02  # in training stds: surprises are divided by the spread
_SPREAD_WEIGHT = 2  # in the search, against the forecast's 1


@dataclass(frozen=True, kw_only=True)
class Scenarios:
    """Unlike the paper's retrievers, it reads the calendar, a long past and a larger memory."""

    guide: Guide | None = None  # None: a blend of a small network and a ridge regression
    max_windows: int = 200_000  # that the guide learns from; those on the stride are the memory
    random_surprises: bool = False  # a control: take any of the channel's, and do not search
    lookback: int = LONG_PAST  # the task's own holds the guide to that past, with no calendar
    precision: str = "auto"

    batched = True

    def fit(self, history: History, seed: int) -> Retrieve:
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
        network = Network(huber=0.02 * history.scale, precision=self.precision, seed=seed)
        guides: list[Guide] = [network, Ridge()] if self.guide is None else [self.guide]
        forecaster, expected = fit_guide(guides, examples, power=1)
        if expected is None:  # a pretrained guide is slow, so it is asked about the memory alone
            examples = examples[:count]
            expected = forecaster(examples.inputs, examples.unit)
        surprise = examples.future - expected

        # A second network learns how large a surprise to expect at each step.
        sizes = fit_sizes(replace(network, passes=1.5), examples, surprise)

        def spread_of(inputs: np.ndarray, unit: np.ndarray) -> np.ndarray:
            return sizes(inputs, unit).clip(0) + _LEAST_SPREAD * history.scale

        known, channel, anchor = examples[:count], windows.channel[:count], windows.anchor[:count]
        memory = Windows(
            channel=channel,
            anchor=anchor,
            time=windows.time[:count],
            end=windows.end[:count],
            past=pasts(history.values, channel, anchor, settings.lookback),
            context=np.empty((count, 0), np.float32),
            future=known.future,
        )
        spread = spread_of(known.inputs, known.unit)
        shocks = surprise[:count] / spread
        index = Index(memory, _keys(expected[:count], spread), by="distance", scope=settings.scope)
        limits = hard_limits(history.values)

        def retrieve(queries: Queries) -> Neighbours:
            described = describe(history, queries.past, queries.channel, queries.time)
            forecast, spread = forecaster(*described), spread_of(*described)
            if self.random_surprises:
                chosen = at_random(queries, memory, settings.k, seed)
            else:
                chosen = index.search(queries, _keys(forecast, spread), settings.k).index
            room = limits[:, queries.channel] - queries.past[:, -1]
            paths = scenario_paths(forecast, spread, shocks[chosen], room)
            return Neighbours(memory, chosen, paths)

        return retrieve


def _keys(forecast: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.hstack([forecast, _SPREAD_WEIGHT * spread])


def fit_sizes(guide: Guide, examples: Examples, surprise: np.ndarray) -> Forecaster:
    """A forecast of how large a surprise to expect at each step."""
    fitted = fit_one(guide, replace(examples, future=np.abs(surprise)))
    return Forecaster([(1, fitted)], surprise.shape[1])


def hard_limits(values: np.ndarray) -> np.ndarray:
    """Each channel's floor and ceiling: an extreme at which it often rests, as solar power at 0."""
    extremes = np.array([values.min(axis=1), values.max(axis=1)])
    count = (values == extremes[:, :, None]).sum(axis=2)
    rests = (count > 0.01 * values.shape[1]) & (count > 2)
    return np.where(rests, extremes, np.array([[-np.inf], [np.inf]], np.float32))


def scenario_paths(
    forecast: np.ndarray, spread: np.ndarray, shocks: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Each query's forecast plus its episodes' surprises, rescaled to the size expected now.

    `shocks` is (queries, k, horizon), in units of each episode's own spread. `limits` is
    (2, queries), measured from the past's last value as the forecast is.
    """
    low, high = limits[:, :, None, None]
    return (forecast[:, None] + spread[:, None] * shocks).clip(low, high)
