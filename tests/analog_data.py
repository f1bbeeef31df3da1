"""Made-up series whose truth is known, for the tests of a user's own data."""

import numpy as np
import pandas as pd


def noise(rows, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def load(days=90, seed=0, **when):
    """Hourly: a daily cycle that is lower at weekends, on a level that wanders and returns."""
    times = pd.date_range(when.pop("start", "2023-01-02"), periods=24 * days, freq="h", **when)
    level = 25 * pd.Series(noise(len(times), seed + 100)).ewm(span=150).mean().to_numpy()
    shape = np.sin(2 * np.pi * times.hour / 24) * np.where(times.day_of_week < 5, 10, 4)
    return pd.Series(100 + level + shape + noise(len(times), seed), times, name="load")


def sales(days=1096, seed=0, end="2024-03-31"):
    """Daily, near 10,000, with busy weekends."""
    times = pd.date_range(end=end, periods=days)
    values = 10_000 + 1500 * (times.day_of_week >= 5) + 150 * noise(days, seed)
    return pd.Series(values, times, name="sales")


def walk(rows=3000, seed=0):
    return pd.Series(noise(rows, seed).cumsum(), pd.bdate_range("2010", periods=rows), name="walk")


def monthly(rows=120):
    times = pd.date_range("2010-01-31", periods=rows, freq="ME")
    growth = 100 * 1.01 ** np.arange(rows) * (1 + 0.3 * np.sin(times.month.to_numpy()))
    return pd.Series(growth * (1 + 0.02 * noise(rows)), times, name="monthly")


def heated(days=400):
    """Daily demand that rises away from 15 degrees. The temperature cannot be foreseen."""
    temp = 15 + 7 * noise(days, 1)
    y = 500 + 20 * np.abs(temp - 15) + 10 * noise(days, 2)
    return pd.DataFrame({"ds": pd.date_range("2022", periods=days), "y": y, "temp": temp})


def long(**series):
    """Series side by side, as the long frame of `unique_id`, `ds` and `y`."""
    frames = [
        pd.DataFrame({"unique_id": name, "ds": one.index, "y": one.to_numpy()})
        for name, one in series.items()
    ]
    return pd.concat(frames, ignore_index=True)


def shops(days=200):
    """Three shops of different sizes. The last opened later."""
    return long(a=sales(days), b=sales(days, 1) / 10, c=3 * sales(days // 2, 2))


def counts(mean, rows=None, seed=0):
    return np.random.default_rng(seed).poisson(mean, rows).astype(float)


def daily(*parts):
    values = np.concatenate(parts)
    return pd.Series(values, pd.date_range("2022", periods=len(values)), name="daily")


def launches(count=40, weeks=40, age=6):
    """Products that rose and faded alike, one that is `age` weeks old, and its true course."""
    course = 0.3 + np.arange(1, weeks + 1) * np.exp(-np.arange(weeks) / 7)
    times = pd.date_range("2020-01-06", periods=2 * count + weeks, freq="W-MON")
    sizes = np.random.default_rng(3).uniform(20, 900, count)
    old = {
        f"p{n}": pd.Series(size * course * (1 + 0.03 * noise(weeks, n)), times[2 * n :][:weeks])
        for n, size in enumerate(sizes)
    }
    new = pd.Series(150 * course[:age] * (1 + 0.03 * noise(age, 99)), times[-age:])
    return long(**old, new=new), 150 * course[age:]


def error(forecast, truth):
    """The absolute error, as a share of the truth."""
    return np.abs(np.asarray(forecast) - np.asarray(truth)).sum() / np.abs(truth).sum()
