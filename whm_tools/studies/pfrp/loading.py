"""From a data set to PFRP's benchmark."""

from dataclasses import replace

import numpy as np

from whm_core.data.catalog import BENCHMARKS
from whm_core.data.download import local_file
from whm_core.data.load import load_series, values_sha256
from whm_core.data.series import Series
from whm_core.errors import WhmError
from whm_core.protocol.settings import before_the_test, settings_for, validation_name
from whm_core.studies.pfrp.target import Target

_ELECTRICITY_OT = "bdbd8ab9d495910cba8be33783966a7f8f6f1e56a2232be28e3f5122d1ef7732"


def load_target(name: str) -> Series:
    """The column `OT`, with −9999 repaired as the authors did. A built-in series gives its last."""
    in_part = name == "Electricity" and not local_file(BENCHMARKS[name])
    in_part = in_part and local_file(BENCHMARKS["electricity_partial"]) is not None
    series = load_series("electricity_partial" if in_part else name)
    if series.origin != "synthetic" and series.channels[-1] != "OT":
        raise WhmError(f"PFRP forecasts a last column named OT, and {name} has none.")
    series = replace(series, name=name, values=series.values[:, -1:], channels=series.channels[-1:])
    if in_part:  # that file holds all of the one column that is needed
        whole = values_sha256(series.values) == _ELECTRICITY_OT
        return replace(series, origin="published" if whole else "unverified")
    return series


def make_target(series: Series, holdout: str = "test") -> Target:
    rows = len(series.values)
    train, validation = int(0.7 * rows), rows - rows // 5
    if series.name.startswith("ETT"):  # twelve months, four and four
        _, train, validation, _ = settings_for(series.name, 1).boundaries(rows)
        rows = 2 * validation - train
    name = series.name
    if holdout == "validation":
        train, validation, rows = before_the_test(train, validation)
        name = validation_name(name)
    values = series.values[:rows, -1]
    values = (values - values[:train].mean()) / values[:train].std()
    step = np.median(np.diff(series.times)) / np.timedelta64(1, "s")
    return Target(name, values.astype(np.float32), train, validation, int(step))


def periodicity(series: Series, holdout: str = "test") -> float:
    """Our reading of the paper's score: autocorrelation at a day, times 1 − normalised entropy."""
    rows = None if holdout == "test" else make_target(series).validation_end
    values = series.values[:rows, -1] - series.values[:rows, -1].mean()
    day = max(1, round(np.timedelta64(1, "D") / np.median(np.diff(series.times))))
    shares = np.histogram(values, 30)[0] / len(values)
    entropy = -(shares[shares > 0] * np.log(shares[shares > 0])).sum() / np.log(30)
    return float(values[day:] @ values[:-day] / (values @ values) * (1 - entropy))
