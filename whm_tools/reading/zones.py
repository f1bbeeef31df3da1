"""Time zones and daylight saving."""

import zoneinfo
from datetime import timedelta, timezone

import numpy as np
import pandas as pd

from whm_core.errors import WhmError, suggest
from whm_tools.reading.options import Findings

# One zone for each common rule of daylight saving.
_USUAL = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "America/Chicago"),
    *("America/Denver", "America/Los_Angeles", "America/Anchorage", "America/Halifax"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "America/Santiago"),
    *("America/Sao_Paulo", "America/Mexico_City", "Asia/Jerusalem", "Africa/Cairo"),
)


def with_offsets(local: pd.DatetimeIndex, minutes: np.ndarray, found: Findings) -> pd.DatetimeIndex:
    """Times written with offsets, in a zone that shows them as they were written."""
    dated = local.notna()
    offsets = np.unique(minutes[dated])
    if np.isnan(offsets).all():
        return local
    if np.isnan(offsets).any():
        bare = local[dated & np.isnan(minutes)][0]
        raise WhmError(f"Some times have an offset from UTC, and some, such as {bare}, have none.")
    if len(offsets) == 1:
        return local.tz_localize(timezone(timedelta(minutes=float(offsets[0]))))
    instants = (local - pd.to_timedelta(minutes, unit="m")).tz_localize("UTC")
    zone = next(
        (
            name
            for name in _USUAL
            if (instants.tz_convert(name).tz_localize(None) == local)[dated].all()
        ),
        "UTC",
    )
    found.notes.append(f"The times have several offsets, and are shown in {zone}. See timezone.")
    return instants.tz_convert(zone)


def in_zone(times: pd.Index, series: np.ndarray, zone: object) -> pd.Index:
    """Of an hour that the clocks repeat, the row that comes first is summer time."""
    if isinstance(zone, str) and zone not in (known := zoneinfo.available_timezones()):
        hint = suggest(zone, known)
        hint = hint if len(hint) < 80 else "Name one as in 'Europe/London'."
        raise WhmError(f"There is no timezone {zone!r}. {hint}")
    if not isinstance(times, pd.DatetimeIndex):
        raise WhmError("timezone is set, but the data has no dates.")
    if times.tz is not None:
        return times.tz_convert(zone)
    newest_first = times[0] > times[-1]
    repeat = pd.DataFrame({"series": series, "time": times}).duplicated(
        keep="last" if newest_first else "first"
    )
    placed = times.tz_localize(zone, ambiguous=~repeat.to_numpy(), nonexistent="shift_forward")
    skipped = (placed.tz_localize(None) != times) & (times != times.normalize())
    if skipped.any():
        raise WhmError(f"The clocks in {zone} skipped {times[skipped][0]}. Check timezone.")
    return placed


def at_clock_change(times: pd.Index, change: str) -> np.ndarray:
    """Which local times are "ambiguous" or "nonexistent" under a common rule."""
    if not isinstance(times, pd.DatetimeIndex) or times.tz is not None:
        return np.zeros(len(times), bool)
    rules = {"ambiguous": np.ones(len(times), bool), "nonexistent": "shift_forward", change: "NaT"}
    return np.any([times.tz_localize(zone, **rules).isna() for zone in _USUAL[:12]], axis=0)


def in_sessions_zone(times: pd.Index, found: Findings) -> pd.Index:
    """Sessions stamped in UTC move with the seasons. This finds a zone in which they keep still."""
    if getattr(times, "tz", None) is None or times.tz.utcoffset(None) != timedelta(0):
        return times
    hours = pd.to_datetime(pd.unique(times.as_unit("s").asi8 // 3600), unit="h", utc=True)
    open_hours = {"UTC": hours.hour.nunique()}
    if not 1 < open_hours["UTC"] < 20:
        return times
    open_hours |= {zone: hours.tz_convert(zone).hour.nunique() for zone in _USUAL}
    zone = min(open_hours, key=open_hours.__getitem__)
    if zone == "UTC":
        return times
    found.notes.append(f"The sessions keep the hours of {zone}, and are shown in it. See timezone.")
    return times.tz_convert(zone)
