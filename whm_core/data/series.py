"""The validated form that every source of data is brought to."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whm_core.errors import WhmError

SENTINEL = -9999.0
_BRIDGED = 3  # a gap of at most so many steps, such as a holiday, takes the reading before it
_LONGEST_GAP = 5000  # rows that stand for any longer silence of all channels
_DAY = 86_400 * 10**6  # in microseconds


@dataclass(frozen=True, kw_only=True)
class Series:
    """Channels that share their rows. Each row is one step."""

    name: str
    values: np.ndarray  # (rows, channels), finite
    channels: tuple[str, ...]
    times: np.ndarray  # datetime64 for each row: used for calendars, never to split
    sha256: str  # of the file, or of the values if they were generated
    origin: str  # "published", "unverified" (other content), "partial", "synthetic" or "user"
    # (rows, channels), with gaps: False where a value only holds a place, which no window uses.
    observed: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.values.shape != (len(self.times), len(self.channels)):
            raise WhmError(
                f"{self.name} has {len(self.times)} times and {len(self.channels)} channel names "
                f"for values of shape {self.values.shape}."
            )
        if not np.isfinite(self.values).all():
            bad = np.argwhere(~np.isfinite(self.values))
            raise WhmError(
                f"{self.name} has {len(bad)} missing or infinite values, the first in data row "
                f"{bad[0, 0] + 1} of channel {self.channels[bad[0, 1]]!r}."
            )


def repair_sentinels(series: Series) -> Series:
    """Carry the last real reading over each −9999. A repaired series gets its own name."""
    missing = series.values == SENTINEL
    if not missing.any():
        return series
    if missing[0].any():
        raise WhmError(f"{series.name} starts with −9999, so there is no reading to carry forward.")
    rows = np.where(missing, 0, np.arange(len(missing))[:, None])
    values = np.take_along_axis(series.values, np.maximum.accumulate(rows), axis=0)
    return replace(series, name=f"{series.name.lower()}_repaired", values=values)


def as_series(frame: pd.DataFrame, name: str = "your data") -> Series:
    """A long frame of `unique_id`, `ds` and `y`, as from `read_series`, with a channel a series.

    The series are laid on one grid of steps. Hours and days that are closed week after week take
    no rows. Longer gaps, and the rows outside a series' own span, are marked as not `observed`.
    """
    if missing := [column for column in ("unique_id", "ds", "y") if column not in frame]:
        raise WhmError(f"{name} has no column {missing[0]!r}. Pass it through read_series first.")
    if frame["y"].dtype.kind not in "fiub" or frame["ds"].dtype.kind not in "Miu":
        raise WhmError(
            f"In {name}, `y` must hold numbers, and `ds` times or step numbers. Pass it through "
            "read_series first."
        )
    frame = frame[np.isfinite(frame["y"].astype(float)) & frame["ds"].notna()]
    frame = frame.sort_values("ds", kind="stable")
    if frame.duplicated(["unique_id", "ds"]).any() or not frame["unique_id"].duplicated().any():
        raise WhmError(f"{name} needs series of several readings, with each time given once.")
    channel, names = pd.factorize(frame["unique_id"].astype(str), sort=True)
    row, times = _rows(pd.Index(frame["ds"]), channel)
    values = np.full((len(times), len(names)), np.nan)
    values[row, channel] = frame["y"].to_numpy(float)
    table = pd.DataFrame(values)
    read_at = table.notna().mul(np.arange(len(table)), axis=0).where(table.notna())
    observed = (read_at.bfill() - read_at.ffill() <= _BRIDGED + 1).to_numpy()
    return Series(
        name=name,
        values=np.ascontiguousarray(table.ffill().bfill()),
        channels=tuple(names),
        times=times,
        sha256=hashlib.sha256(values.tobytes()).hexdigest(),
        origin="user",
        observed=None if observed.all() else observed,
    )


def _rows(times: pd.Index, channel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row of each of these sorted times, and the time of each row."""

    def usual_step(ticks: np.ndarray) -> float:
        steps = pd.Series(ticks).groupby(channel).diff()
        return steps[steps > 0].quantile(0.5, interpolation="lower")

    if not isinstance(times, pd.DatetimeIndex):
        ticks = times.to_numpy(np.int64)
        wall = ticks * 10**6  # a step stands as a second, so that no calendar is read into it
    else:
        ticks, wall = times.as_unit("us").asi8, times.tz_localize(None).as_unit("us").asi8
        if usual_step(ticks) > 29 * _DAY:
            ticks = (12 * times.year + times.month).to_numpy(np.int64)
        elif usual_step(ticks) > _DAY / 24:
            ticks = wall  # midnight stays midnight through daylight saving
    position = np.rint((ticks - ticks[0]) / usual_step(ticks)).astype(np.int64)
    row = np.cumsum(np.diff(position, prepend=0).clip(0, _LONGEST_GAP))
    taken, first = np.unique(row, return_index=True)
    grid = np.interp(np.arange(taken[-1] + 1), taken, wall[first]).astype(np.int64)
    is_open = np.ones(len(grid), bool)
    if isinstance(times, pd.DatetimeIndex) and np.ptp(wall) >= 21 * _DAY:
        is_read, step = np.isin(np.arange(len(grid)), taken), int(np.median(np.diff(grid)))
        slot = (grid - grid[0] + step // 2) % (7 * _DAY) // step
        share = pd.Series(is_read).groupby(slot).transform("mean").to_numpy()
        is_open = is_read | (share > 0.2 * share.max())
    return (np.cumsum(is_open) - 1)[row], grid[is_open].astype("datetime64[us]")
