"""Backtest the defaults on real series, beside the naive forecasts and statsforecast's MSTL."""

import argparse
import subprocess
import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
from whm_tools.forecasting.diagnosis import evenly

import whm_core as whm
from whm_core.data.load import load_series
from whm_core.data.prices.load import load_market
from whm_core.errors import DataUnavailable

MSTL_FORECASTS = 30  # for each series: MSTL is fitted afresh for every one
# statsforecast needs pandas 2, so it may have to run under another Python.
_MSTL = """import sys, numpy
from statsforecast.models import MSTL
given = numpy.load(sys.argv[1])
values, cycles, horizon = given["values"], given["cycles"].tolist(), int(given["horizon"])
pasts = (values[max(0, end - 3000) : end] for end in given["anchors"])
numpy.save(sys.argv[2], [MSTL(cycles).forecast(past, horizon)["mean"] for past in pasts])"""


def built_in(name: str) -> pd.DataFrame:
    if name == "stocks":
        prices = load_market("SP500", tickers=["AAPL", "JNJ", "JPM", "KO", "XOM"]).prices
        return prices.rename(columns={"ticker": "unique_id", "date": "ds", "adj_close": "y"})
    series = load_series(name)
    return pd.DataFrame(series.values, series.times, series.channels)


def against_mstl(model: whm.AnalogForecaster, steps: pd.DataFrame, python: str) -> float:
    """Our error as a share of MSTL's, on the same forecasts: the mean over up to four series."""
    shares = []
    for name in evenly(list(model.models), 4):
        series, rows = model.models[name], steps[steps["unique_id"] == name]
        cutoffs = evenly(rows["cutoff"].unique(), MSTL_FORECASTS)
        rows = rows[rows["cutoff"].isin(cutoffs)]
        with tempfile.TemporaryDirectory() as folder:
            given, result = f"{folder}/given.npz", f"{folder}/result.npy"
            anchors = series.series.times.get_indexer(cutoffs) + 1
            cycles, values = series.fit.choices.cycles, series.series.values
            np.savez(given, values=values, cycles=cycles, horizon=model.horizon, anchors=anchors)
            if subprocess.run([python, "-c", _MSTL, given, result], capture_output=True).returncode:
                return np.nan
            theirs = (rows["y"] - np.load(result).ravel()).abs().mean()
        shares.append((rows["y"] - rows["forecast"]).abs().mean() / theirs)
    return float(np.mean(shares))


def scores(data: pd.DataFrame | str, horizon: int, python: str) -> dict[str, object]:
    model = whm.AnalogForecaster(horizon).fit(data)
    backtest = model.backtest()
    skill, periods = backtest.skill, backtest.by_period.groupby("period")["coverage"].mean()
    rivals = {"seasonal naive": "seasonal_naive", "no change": "no_change", "guide": "guide"}
    return {
        "horizon": horizon,
        "helps": f"{(skill['helps'] == 'yes').sum()} of {len(skill)}",
        **{f"÷ {k}": (skill["error"] / skill[f"{v}_error"]).mean() for k, v in rivals.items()},
        "÷ MSTL": against_mstl(model, backtest.steps, python),
        "coverage": skill["coverage"].mean(),
        "by series": f"{skill['coverage'].min():.1f}–{skill['coverage'].max():.1f}",
        "peak": periods["the horizon's peak"],
        "total": periods["the horizon's total"],
        "warned": periods.get("warned: no close precedent"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mstl", default=sys.executable, metavar="PYTHON", help="one with statsforecast"
    )
    parser.add_argument("--file", nargs=2, action="append", default=[], metavar=("FILE", "HORIZON"))
    options, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore", UserWarning)
    for name in ("ETTh2", "traffic_partial", "electricity_partial", "stocks"):
        try:
            rows[name] = scores(built_in(name), 10 if name == "stocks" else 24, options.mstl)
        except DataUnavailable:
            print(f"{name} is not on this machine.")
    rows |= {file: scores(file, int(horizon), options.mstl) for file, horizon in options.file}
    print("Mean absolute error as a share of each rival's, and coverage of 80% intervals.")
    print(
        pd.DataFrame.from_dict(rows, "index").to_string(
            float_format="{:.3g}".format, na_rep="not run"
        )
    )


if __name__ == "__main__":
    main()
