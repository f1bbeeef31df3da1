"""Numbers such as −9999, which loggers write for a missing reading."""

import numpy as np

from whm_core.errors import WhmError

_NINES = (999.9, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999)
SENTINELS = np.sort([*_NINES, *np.negative([*_NINES, 99.9, 99.99, 999, 999.99, 32767, 32768])])


def check_sentinels(
    columns: dict[str, np.ndarray], starts: np.ndarray, real: tuple[str, ...]
) -> None:
    """A run of nines far outside its series' other readings is a logger's mark for none."""
    marks: dict[str, list[float]] = {}
    for name, values in columns.items():
        ends = np.array([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
        for at in np.flatnonzero(_is_sentinel(ends).any(axis=0)):
            one = values[starts[at] : np.append(starts, len(values))[at + 1]]
            suspects, rest = one[_is_sentinel(one)], one[~_is_sentinel(one) & ~np.isnan(one)]
            low, high = (rest.min(), rest.max()) if len(rest) else (0, np.inf)
            reach = max(high - low, abs(high) / 10)
            floor = 0 if low >= 0 else low - reach
            far = suspects[(suspects < floor) | (suspects > high + 3 * reach)]
            far = far.round(2)
            marks.setdefault(name, []).extend(far[~np.isin(far, np.array(real, float))])
    if counts := [f"{len(far):,} in column {name!r}" for name, far in marks.items() if far]:
        shown = ", ".join(
            f"{mark:.10g}" for mark in np.unique(np.concatenate(list(marks.values())))
        )
        raise WhmError(
            f"The value {shown} looks like a mark for a missing reading: there are "
            f"{', '.join(counts[:12])}. Set na_values=[{shown}] to treat them as gaps, or "
            f"real_values=[{shown}] to keep them."
        )


def _is_sentinel(values: np.ndarray) -> np.ndarray:
    rounded = values.clip(-1e9, 1e9).round(2)
    return SENTINELS[np.searchsorted(SENTINELS[:-1], rounded)] == rounded
