"""The validated form that every source of data is brought to."""

from dataclasses import dataclass, replace

import numpy as np

from whm_core.errors import WhmError

SENTINEL = -9999.0


@dataclass(frozen=True, kw_only=True)
class Series:
    """Channels that share their rows. Each row is one step."""

    name: str
    values: np.ndarray  # (rows, channels), finite
    channels: tuple[str, ...]
    times: np.ndarray  # datetime64 for each row: used for calendars, never to split
    sha256: str  # of the file, or of the values if they were generated
    origin: str  # "published", "unverified" (right shape, other content), "partial" or "synthetic"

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
