"""Built-in series with a known truth: a cycle follows from the query, and a walk does not."""

import hashlib

import numpy as np

from whm_core.data.series import Series


def synthetic_series(
    name: str = "synthetic",
    *,
    seed: int = 0,
    rows: int = 6000,
    channels: int = 6,
    noise: float = 0.3,
) -> Series:
    """Hourly "synthetic_cycle" or "synthetic_walk", or their sum, "synthetic".

    With `noise=0`, the same seed gives the signal that lies under the cycle.
    """
    rng = np.random.default_rng(seed)
    hours = np.arange(rows)[:, None]

    def wave(period: float | np.ndarray) -> np.ndarray:
        return np.sin(2 * np.pi * (hours / period + rng.uniform(size=channels)))

    amplitude = 1 + 0.4 * wave(rng.uniform(500, 1500, channels))
    cycle = amplitude * (wave(24) + 0.5 * wave(168)) + rng.normal(0, noise, (rows, channels))
    walk = rng.normal(0, 0.05, (rows, channels)).cumsum(axis=0)
    values = {"synthetic_cycle": cycle, "synthetic_walk": walk, "synthetic": cycle + walk}[name]
    return Series(
        name=name,
        values=values,
        channels=tuple(f"channel {number}" for number in range(channels)),
        times=np.datetime64("2020-01-06T00", "s") + hours[:, 0] * np.timedelta64(1, "h"),
        sha256=hashlib.sha256(values.tobytes()).hexdigest(),
        origin="synthetic",
    )
