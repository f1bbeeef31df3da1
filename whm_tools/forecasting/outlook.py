"""Windows of one series, with what the guide expected of each and what each is matched by."""

import zlib
from dataclasses import dataclass

import numpy as np

from whm_core.protocol.windows import Windows, futures, pasts
from whm_core.retrieval.pattern import pattern_keys
from whm_tools.forecasting.choices import whole_anchors
from whm_tools.forecasting.fitting import Fit, Track
from whm_tools.forecasting.timeline import Timeline

_STEPS_AT_ONCE = 100_000
# Weights in the search, where a gap as large as the guide's typical miss counts 1.
_SIZE, _SHAPE, _COVARIATE = 3, 3, 2
# These are so large that they rank before all else.
_OTHER_PHASE, _OTHER_DAY, _EVENT, _OTHER_EVENT, _FLAT = 30, 20, 50, 45, 200


@dataclass(frozen=True, kw_only=True)
class Outlook(Windows):
    """`context` holds the covariates and the season. A future that is yet to come is NaN."""

    expected: np.ndarray  # by a guide that never saw this future; a change, as the future is
    spread: np.ndarray  # the size of miss to expect at each step
    calendar: np.ndarray  # keys for the point of the cycle, the kind of day, events and a flat past
    at_level: np.ndarray  # keys for the state, where level matters
    in_shape: np.ndarray  # and where it does not, or the series differ
    phase: np.ndarray


def memory_anchors(track: Track, fit: Fit, phase: int) -> np.ndarray:
    """The candidates for a query at this point of the cycle."""
    choices, timeline = fit.choices, track.timeline
    anchors = whole_anchors(track.values, choices.lookback, choices.horizon)
    keep = (timeline.phase[anchors] == phase) & bool(choices.cycles)
    if not choices.aligned_only:
        keep |= anchors % choices.stride == 0
    if timeline.events and timeline.rows_a_day <= 1:  # Christmas falls on any day of the week
        count = np.concatenate([[0], timeline.eventful.cumsum()])
        keep |= count[anchors + choices.horizon] > count[anchors]
    return anchors[keep]


def look_out(track: Track, fit: Fit, anchors: np.ndarray) -> Outlook:
    horizon, lookback, inputs = fit.choices.horizon, fit.choices.lookback, track.inputs
    channel, timeline = np.zeros(len(anchors), int), track.timeline
    expected, spread = np.empty((2, len(anchors), horizon), np.float32)
    size = max(1, _STEPS_AT_ONCE // horizon)
    for rows in (slice(start, start + size) for start in range(0, len(anchors), size)):
        some, unit = anchors[rows], inputs.unit(anchors[rows])
        expected[rows] = fit.guide.out_of_sample(inputs.for_forecast(some, fit.bounds), unit, some)
        expected[rows] -= inputs.spikes[some - 1, None]
        sizes = fit.sizes(inputs.for_size(some), unit)
        spread[rows] = sizes.clip(0) + 0.1 * sizes.clip(0).mean(axis=1, keepdims=True) + 0.1 * unit
    padded = np.pad(track.values, (0, horizon), constant_values=np.nan)[None]
    past, steps = pasts(padded, channel, anchors, lookback), anchors[:, None] + np.arange(horizon)
    last, size_now = past[:, -1:], spread.mean(axis=1, keepdims=True)
    at_level = _course(past, last + expected) / fit.typical_miss, _SIZE * np.log(size_now)
    in_shape = (
        _course(_SHAPE * (past - last), expected) / size_now,
        _SIZE * inputs.volatility(anchors),
    )
    context = _context(track, steps)
    return Outlook(
        channel=channel,
        anchor=anchors,
        time=timeline.instant[anchors],
        end=timeline.instant[anchors + horizon - 1],
        past=past,
        context=context,
        future=futures(padded, channel, anchors, horizon),
        expected=expected,
        spread=spread,
        calendar=np.column_stack([_calendar(timeline, steps), np.float32(_FLAT) * is_flat(past)]),
        at_level=np.hstack([*at_level, context]),
        in_shape=np.hstack([*in_shape, context]),
        phase=timeline.phase[anchors],
    )


def is_flat(past: np.ndarray) -> np.ndarray:
    """Whether nothing moved, as before a launch or while a sensor was stuck."""
    return np.ptp(past, axis=-1) == 0


def shapes(past: np.ndarray) -> np.ndarray:
    """Keys whose products are correlations. Rounding must not lend a flat past a shape."""
    return pattern_keys(past) * ~is_flat(past)[:, None]


def _course(past: np.ndarray, expected: np.ndarray) -> np.ndarray:
    recent = _segments(past[:, ::-1], 8, widening=True)
    return np.hstack([recent, 1.5 * _segments(past, 1), 1.5 * _segments(expected, 6)])


def _segments(rows: np.ndarray, count: int, *, widening: bool = False) -> np.ndarray:
    """Means of `count` stretches, scaled so that a distance between them is a root mean square."""
    count = min(count, rows.shape[1])
    share = np.linspace(0, 1, count + 1) ** (1.5 if widening else 1)
    edges = np.arange(count + 1) + np.rint(share * (rows.shape[1] - count)).astype(int)
    sums = np.add.reduceat(rows.astype(np.float32), edges[:-1], axis=1)
    return sums / (np.diff(edges) * count**0.5).astype(np.float32)


def _context(track: Track, steps: np.ndarray) -> np.ndarray:
    columns = [_COVARIATE * _segments(column[steps], 3) for column in track.covariates.T]
    season = track.timeline.season
    angle = 2 * np.pi * (np.zeros(len(steps)) if season is None else season[steps[:, 0]])
    return np.column_stack([*columns, np.sin(angle), np.cos(angle)]).astype(np.float32)


def _calendar(timeline: Timeline, steps: np.ndarray) -> np.ndarray:
    anchors = steps[:, 0]
    angle = 2 * np.pi * timeline.phase[anchors] / timeline.phases
    radius = _OTHER_PHASE * max(1, timeline.phases / 12)
    columns = [radius * np.sin(angle), radius * np.cos(angle)]
    columns += [_OTHER_DAY * _segments(timeline.day_off[steps], 7), timeline.day_off[anchors - 1]]
    if timeline.has_events:
        names = np.zeros((len(steps), 16), np.float32)
        for name, rows in timeline.events.items():
            falls = np.searchsorted(rows, steps[:, -1], "right") > np.searchsorted(rows, anchors)
            names[falls] += _code(name)
        columns += [_EVENT * (_segments(timeline.eventful[steps], 7) > 0), _OTHER_EVENT * names]
    return np.column_stack(columns).astype(np.float32)


def _code(name: str) -> np.ndarray:
    """A unit vector that depends on the name alone, so that it is the same in every series."""
    bits = zlib.crc32(name.encode()) >> np.arange(16) & 1
    return (bits - 0.5) / 2
