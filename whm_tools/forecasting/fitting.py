"""Fitting one series: its scale, the effects of what is known ahead, and the guide."""

from dataclasses import dataclass

import numpy as np

from whm_core.guidance.crossfit import Examples, Forecaster, fit_guide
from whm_core.guidance.scenarios import fit_sizes, hard_limits
from whm_core.protocol.windows import futures
from whm_tools.forecasting.choices import Choices, choose, whole_anchors
from whm_tools.forecasting.effects import Effects
from whm_tools.forecasting.inputs import USUAL_COURSES, Inputs, cycle_parts
from whm_tools.forecasting.known import Known
from whm_tools.forecasting.regression import StepRegression
from whm_tools.forecasting.spikes import robust_scale
from whm_tools.forecasting.timeline import Timeline, make_timeline
from whm_tools.reading.clock import Clock
from whm_tools.reading.panel import UserSeries

AT_A_LIMIT = 1e-5  # in standard units, which are rounded to single precision
_STEPS_TO_LEARN_FROM = 200_000
_FEW_WINDOWS = 500  # too few to learn a cycle from nothing, so the guide starts from simple rules


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What the series of one model have in common."""

    horizon: int
    clock: Clock
    known: Known
    lookback: int | None  # None: chosen for each series
    retriever: str


@dataclass(frozen=True, kw_only=True)
class Fit:
    """All that was learnt from one series, in the standard units of `centre` and `scale`."""

    choices: Choices
    centre: np.ndarray  # of the values, and then of each covariate
    scale: np.ndarray
    limits: np.ndarray  # a floor and a ceiling in the user's units, or infinities
    effects: Effects
    jump: float  # beyond this, a reading is a spike
    bounds: np.ndarray  # on the guide's inputs
    guide: Forecaster
    sizes: Forecaster
    typical_miss: float
    level_matters: bool
    reranker: dict[str, np.ndarray] | None = None  # for the retriever "learned"

    @property
    def standard_limits(self) -> np.ndarray:
        return ((self.limits - self.centre[0]) / self.scale[0]).astype(np.float32)

    def in_units(self, values: np.ndarray, steps: np.ndarray | int = 1) -> np.ndarray:
        """Standard values, each a sum of so many `steps`. What reaches a limit is put on it."""
        values = values.astype(float) * self.scale[0] + steps * self.centre[0]
        low, high, near = steps * self.limits[0], steps * self.limits[1], AT_A_LIMIT * self.scale[0]
        return np.where(
            values < low + steps * near, low, np.where(values > high - steps * near, high, values)
        )


@dataclass(frozen=True)
class Track:
    """One series in standard units, ready to be cut into windows."""

    values: np.ndarray  # NaN where the value or a covariate is missing
    covariates: np.ndarray  # on through the horizon
    timeline: Timeline
    inputs: Inputs


def readings(series: UserSeries) -> np.ndarray:
    """The values, with a gap wherever a covariate is missing too."""
    return np.where(np.isnan(series.covariates).any(axis=1), np.nan, series.values)


def make_track(
    series: UserSeries, fit: Fit, setup: Setup, ahead: np.ndarray | None = None
) -> Track:
    """`ahead` holds the covariates over the horizon."""
    timeline = make_timeline(series.times, setup.clock, fit.choices, setup.known)
    values, covariates = _standardised(series, ahead, fit.centre, fit.scale, setup.horizon)
    inputs = Inputs(values, fit.effects(covariates, timeline), timeline, fit.choices, fit.jump)
    return Track(values, covariates, timeline, inputs)


def fit_series(series: UserSeries, setup: Setup) -> tuple[Fit, Track]:
    horizon, raw = setup.horizon, readings(series)
    choices = choose(raw, setup.clock, horizon, setup.lookback)
    columns = np.column_stack([raw, series.covariates])[~np.isnan(raw)]
    centre, scale = np.array([robust_scale(column) for column in columns.T]).T
    values, covariates = _standardised(series, None, centre, scale, horizon)
    timeline = make_timeline(series.times, setup.clock, choices, setup.known)
    effects = Effects.fit(values, covariates, timeline)
    inputs = Inputs(values, effects(covariates, timeline), timeline, choices)

    anchors = whole_anchors(values, choices.lookback, horizon)
    most = min(len(anchors), max(_STEPS_TO_LEARN_FROM // horizon, 500), 20_000)
    anchors = np.sort(np.random.default_rng(0).choice(anchors, most, replace=False))
    future = futures((values - inputs.spikes)[None], 0 * anchors, anchors, horizon)
    unit, bounds = inputs.unit(anchors), np.abs(inputs.state(anchors)).max(axis=0)
    examples = Examples(inputs.for_forecast(anchors, bounds), unit, future, anchors)
    parts, few = cycle_parts(timeline), choices.cycles and len(anchors) < _FEW_WINDOWS
    guides = [StepRegression(parts, prior) for prior in (USUAL_COURSES if few else [None])]
    guide, expected = fit_guide(guides, examples, power=1)
    assert expected is not None
    surprise = future - expected
    examples = Examples(inputs.for_size(anchors), unit, future, anchors)
    miss = float(np.abs(surprise).mean())
    reranker = None
    if setup.retriever == "learned":
        from whm_tools.forecasting.paper import fit_reranker  # it loads torch

        reranker = fit_reranker(values, choices.lookback, horizon)
    fit = Fit(
        choices=choices,
        centre=centre,
        scale=scale,
        limits=hard_limits(columns[None, :, 0])[:, 0],
        effects=effects,
        jump=inputs.jump,
        bounds=bounds,
        guide=guide,
        sizes=fit_sizes(StepRegression(parts, robust=False), examples, surprise),
        typical_miss=miss + 1e-4,
        level_matters=bool(miss < 0.98 * np.abs(future).mean() and not _trends(values, choices)),
        reranker=reranker,
    )
    return fit, Track(values, covariates, timeline, inputs)


def _standardised(
    series: UserSeries,
    ahead: np.ndarray | None,
    centre: np.ndarray,
    scale: np.ndarray,
    horizon: int,
) -> tuple[np.ndarray, np.ndarray]:
    if ahead is None:
        ahead = np.full((horizon, series.covariates.shape[1]), np.nan)
    covariates = (np.vstack([series.covariates, ahead]) - centre[1:]) / scale[1:]
    values = (readings(series) - centre[0]) / scale[0]
    # A fill value such as 1e38 must not overflow single precision when it is squared.
    return values.clip(-1e9, 1e9).astype(np.float32), covariates.astype(np.float32)


def _trends(values: np.ndarray, choices: Choices) -> bool:
    """Whether the level mostly tells the date, so that to match it is only to prefer the recent."""
    present = values[~np.isnan(values)]
    count = len(present) // choices.cycle
    levels = present[: count * choices.cycle].reshape(count, -1).mean(axis=1)
    ranks = levels.argsort(kind="stable").argsort()
    return bool(np.ptp(levels) > 1e-3 and abs(np.corrcoef(ranks, np.arange(count))[0, 1]) > 0.85)
