"""Fitting guides so that their errors on past windows are out of sample."""

import copy
import inspect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whm_core.errors import WhmError
from whm_core.protocol.guide import Guide

FOLDS = 4


@dataclass(frozen=True)
class Examples:
    """Past windows as a guide learns from them."""

    inputs: np.ndarray
    unit: np.ndarray  # (windows, 1)
    future: np.ndarray
    time: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.inputs[rows], self.unit[rows], self.future[rows], self.time[rows])


@dataclass(frozen=True)
class Forecaster:
    """A weighted sum of fitted guides. With none, it forecasts no change."""

    members: Sequence[tuple[float, Guide]]
    horizon: int
    # The times at which folds begin, and the first that shares no step with any. Each guide has a
    # member for each fold, in this order, which was fitted without it.
    edges: Sequence[int] = ()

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

    def out_of_sample(self, inputs: np.ndarray, unit: np.ndarray, time: np.ndarray) -> np.ndarray:
        """For windows of any time: each forecast is from the fits that never saw that time."""
        folds = len(self.edges) - 1
        fold = np.searchsorted(self.edges[1:], time, side="right")
        forecast = np.empty((len(inputs), self.horizon), np.float32)
        for number in np.unique(fold):
            unseen = [(weight * folds, fit) for weight, fit in self.members[number::folds]]
            blend = Forecaster(unseen, self.horizon) if number < folds else self
            forecast[fold == number] = blend(inputs[fold == number], unit[fold == number])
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
    edges = [*(int(time[held].min()) for held in folds), int(time.max()) + horizon]
    return Forecaster(members, horizon, edges), np.tensordot(weights, forecasts, 1)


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
