"""A user's own forecaster, fused with the episodes: PFRP's idea, for whole distributions."""

import inspect
import itertools
import pkgutil
import re
import runpy
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from whm_core.errors import WhmError
from whm_core.guidance.chronos import load_chronos
from whm_core.training import seeded
from whm_tools.forecasting.memory import LEVELS, MEDIAN, Forecast, interpolation
from whm_tools.forecasting.timeline import SHORTEST_PAST, Timeline
from whm_tools.forecasting.verdict import DECILES, quantile_loss

CONTEXT = 2048  # the latest rows that a Chronos or statsforecast model is given
_TRIALS = 32  # earlier forecasts by which the fusion is chosen
_IN_CODE = re.compile(r"(.+):([A-Za-z_]\w*)")


@dataclass(frozen=True)
class Fusion:
    """The two forecasters' quantiles are averaged, and their spread is then calibrated."""

    weight: float = 0.5  # of the backbone
    spread: float = 0.95  # a mean of two errs less than either

    @staticmethod
    def trials(timeline: Timeline) -> np.ndarray:
        """The anchors of the latest whole horizons, from as many series as there are."""
        series = np.unique(np.linspace(0, len(timeline.now) - 1, _TRIALS).astype(int))
        back = timeline.horizon * np.arange(1, _TRIALS + 1)[:, None]
        anchors = timeline.now[series] - back
        ages = anchors - timeline.first[series]
        return np.sort(anchors[(ages >= SHORTEST_PAST) & (ages >= back / 2)][:_TRIALS])

    @classmethod
    def fit(cls, own: Forecast, theirs: np.ndarray, truth: np.ndarray) -> Self:
        """The likeliest, given the quantile loss and a prior that an even mix is hard to beat."""
        truth = np.where(np.isnan(theirs[..., MEDIAN]), np.nan, truth)
        size = own.quantiles[..., -5] - own.quantiles[..., 4] + np.abs(truth - own.guide)
        size = np.nan_to_num(size).mean(axis=1, keepdims=True) + 1e-300
        evidence = np.sqrt(np.count_nonzero(~np.isnan(truth), axis=1)).clip(0, 2).sum()
        if not evidence:
            return cls()

        def cost(fusion: Self) -> float:
            loss = np.nanmean(quantile_loss(fusion(own, theirs).at(DECILES), truth) / size)
            moves = np.array([fusion.weight - cls.weight, np.log(fusion.spread / cls.spread)])
            # Its tails are heavy, so luck moves nothing, and plain evidence moves it all the way.
            return evidence * np.log(loss + 1e-9) + np.log1p((moves / 0.05) ** 2).sum()

        spreads = 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, cls.spread, 1.1, 1.25, 1.5, 2
        return min(itertools.starmap(cls, itertools.product(np.arange(11) / 10, spreads)), key=cost)

    def __call__(self, own: Forecast, theirs: np.ndarray) -> Forecast:
        """Where the backbone failed, the episodes stand alone."""

        def fused(quantiles: np.ndarray) -> np.ndarray:
            mean = (1 - self.weight) * quantiles + self.weight * theirs
            mean = mean[..., MEDIAN, None] + self.spread * (mean - mean[..., MEDIAN, None])
            return np.where(np.isnan(theirs), quantiles, mean)

        return replace(
            own,
            quantiles=fused(own.quantiles),
            equal_weights=fused(own.equal_weights),
            backbone=theirs[..., MEDIAN],
        )


def is_model_name(backbone: Any) -> bool:
    return isinstance(backbone, str) and not _IN_CODE.fullmatch(backbone)


def resolved(backbone: Any) -> Any:
    """What "file.py:name" or "module:name" names. Any other text names a Chronos model."""
    if isinstance(backbone, str) and (named := _IN_CODE.fullmatch(backbone)):
        try:
            if named[1].endswith(".py"):
                backbone = runpy.run_path(named[1])[named[2]]
            else:
                backbone = pkgutil.resolve_name(backbone)
        except Exception as error:  # the user's code may raise anything
            raise WhmError(f"The backbone {backbone} could not be loaded: {error!r}.") from error
    forecasts = is_model_name(backbone) or callable(backbone) or hasattr(backbone, "forecast")
    if not (backbone is None or forecasts):
        raise WhmError(
            "A backbone is the name of a Chronos model, a statsforecast model, or a function from "
            f"past rows to a forecast, and not a {type(backbone).__name__}."
        )
    return backbone


def backbone_quantiles(
    backbone: Any, frames: Iterable[pd.DataFrame], cycles: np.ndarray, own: Forecast
) -> tuple[np.ndarray, list[WhmError]]:
    """(queries, steps, LEVELS), NaN where it failed, and those failures.

    Each frame has a query's past rows, and then its horizon's. A backbone that gives only a point
    forecast borrows the spread of the episodes.
    """
    horizon, failures = own.guide.shape[1], []
    if is_model_name(backbone):
        return np.concatenate(list(_chronos(backbone, iter(frames), horizon))), []
    points = np.full(own.guide.shape, np.nan)
    for point, frame, cycle in zip(points, frames, cycles.tolist(), strict=True):
        try:
            point[:] = _point_forecast(backbone, frame, horizon, cycle)
        except WhmError as failure:
            failures.append(failure)
    return points[..., None] + (own.quantiles - own.quantiles[..., MEDIAN, None]), failures


def _point_forecast(backbone: Any, frame: pd.DataFrame, horizon: int, cycle: int) -> np.ndarray:
    """Few forecasters take gaps, so those are bridged by straight lines within the past."""
    past, future = frame.iloc[:-horizon], frame.iloc[-horizon:].drop(columns="y")
    where = f"for series '{frame['unique_id'].iloc[0]}' from {future['ds'].iloc[0]}"
    try:
        said = _called(backbone, past.assign(y=past["y"].interpolate()), future, cycle)
        said = np.asarray(said["forecast"] if isinstance(said, pd.DataFrame) else said, float)
    except Exception as error:  # the user's code may raise anything
        raise WhmError(f"The backbone failed {where}: {error!r}.") from error
    if said.size != horizon or not np.isfinite(said).all():
        raise WhmError(
            f"The backbone failed {where}: it must give {horizon} finite numbers, and it gave "
            f"{said.size}, of which {np.isfinite(said).sum()} are finite."
        )
    return said.ravel()


def _called(backbone: Any, past: pd.DataFrame, future: pd.DataFrame, cycle: int) -> Any:
    if not hasattr(backbone, "forecast"):
        wants_future = "future" in inspect.signature(backbone).parameters
        return backbone(past, future=future) if wants_future else backbone(past)
    if isinstance(backbone, type):
        seasonal = "season_length" in inspect.signature(backbone).parameters
        backbone = backbone(season_length=cycle) if seasonal else backbone()
    return backbone.forecast(y=past["y"].to_numpy(copy=True)[-CONTEXT:], h=len(future))["mean"]


def _chronos(name: str, frames: Iterator[pd.DataFrame], horizon: int) -> Iterator[np.ndarray]:
    pipeline = load_chronos(name)
    # Asked for a level beyond those that it was trained on, a model repeats its outermost.
    trained = getattr(pipeline, "quantiles", DECILES)
    levels = LEVELS[(min(trained) - 1e-6 < LEVELS) & (max(trained) + 1e-6 > LEVELS)].round(6)
    takes_covariates = type(pipeline).__name__ not in ("ChronosPipeline", "ChronosBoltPipeline")

    def given(frame: pd.DataFrame) -> Any:
        frame = frame.iloc[-CONTEXT - horizon :]
        target = torch.tensor(frame["y"].to_numpy()[:-horizon], dtype=torch.float32)
        if not takes_covariates or frame.shape[1] == 3:
            return target
        known = {
            name: np.array(column, float if column.dtype.kind == "f" else str)
            for name, column in frame.iloc[:, 3:].items()
        }
        return {
            "target": target,
            "past_covariates": {name: one[:-horizon] for name, one in known.items()},
            "future_covariates": {name: one[-horizon:] for name, one in known.items()},
        }

    while batch := [given(frame) for frame in itertools.islice(frames, 32)]:
        with warnings.catch_warnings(action="ignore"), seeded(0):
            found = pipeline.predict_quantiles(batch, horizon, levels.tolist())[0]
        quantiles = np.array([one.reshape(horizon, -1).double().numpy() for one in found])
        yield np.sort(quantiles) @ interpolation(LEVELS, levels)
