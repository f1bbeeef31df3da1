"""What a backtest shows: errors against naive forecasts, coverage, and a verdict in plain words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whm_core.evaluation.bootstrap import Paired, paired_bootstrap
from whm_tools.forecasting.tables import bounds, stacked

# Noise is forecast far better by its median than by any one reading. The first wins a tie.
NAIVE = {
    "no_change": "assuming no change",
    "seasonal_naive": "repeating the last cycle",
    "median": "assuming the median of the past",
}
_PERIODS = {
    "no_precedent": "warned: no close precedent",
    "extreme_level": "starting unusually high or low",
    "turbulent": "after unusually large moves",
    "event": "holidays and events",
}
_FEWEST_FOR_AN_INTERVAL = 8
_SHORT = 30  # horizons; coverage over fewer is mostly chance


@dataclass(frozen=True)
class Backtest:
    """Errors are mean absolute errors in each series' units. Gains and coverage are in percent."""

    steps: pd.DataFrame  # `cross_validation`'s table, with the baselines and the kind of period
    peaks_and_totals: pd.DataFrame
    level: float  # of the intervals that are judged
    skipped: dict[str, str]

    @cached_property
    def skill(self) -> pd.DataFrame:
        """A row for each series, ending in its verdict."""
        return stacked({name: [self._skill(rows)] for name, rows in self._series()})

    @cached_property
    def by_step(self) -> pd.DataFrame:
        errors = {name: _miss(self.steps, name) for name in ("forecast", "guide", *NAIVE)}
        table = pd.DataFrame(errors | {"coverage": self._held(self.steps)})
        return table.groupby([self.steps["unique_id"], self.steps["step"]]).mean().reset_index()

    @cached_property
    def by_period(self) -> pd.DataFrame:
        """Error and coverage in unusual periods, and of the horizon's peak and total."""
        wholes, found = self.peaks_and_totals.groupby(["unique_id", "quantity"]), {}
        for name, rows in self._series():
            parts = {"all": rows} | {text: rows[rows[flag]] for flag, text in _PERIODS.items()}
            parts |= {f"the horizon's {q}": wholes.get_group((name, q)) for q in ("peak", "total")}
            found[name] = [
                {
                    "period": period,
                    "forecasts": part["cutoff"].nunique(),
                    "error": _miss(part, "forecast").mean(),
                    "coverage": self._held(part).mean(),
                }
                for period, part in parts.items()
                if len(part)
            ]
        return stacked(found)

    def _series(self) -> Any:
        return self.steps.groupby("unique_id", sort=False)

    def _held(self, rows: pd.DataFrame) -> pd.Series:
        low, high = (rows[name] for name in bounds(self.level))
        return 100.0 * rows["y"].between(low, high)

    def _skill(self, rows: pd.DataFrame) -> dict[str, Any]:
        horizon = rows["step"].max()
        errors = {
            name: _miss(rows, name).to_numpy().reshape(-1, horizon).mean(axis=1)
            for name in ("forecast", "guide", *NAIVE)
        }
        naive = min(NAIVE, key=lambda name: errors[name].mean())
        horizons = rows["ds"].nunique() / horizon
        gain, low, high = gain_over(errors[naive], errors["forecast"], horizons)
        row = {
            "forecasts": len(errors["forecast"]),
            "error": errors["forecast"].mean(),
            **{f"{name}_error": errors[name].mean() for name in ("guide", *NAIVE)},
            "best_naive": naive,
            "gain": gain,
            "gain_low": low,
            "gain_high": high,
            "guide_gain": gain_over(errors[naive], errors["guide"], horizons)[0],
            "coverage": self._held(rows).mean(),
            "helps": "yes" if low > 0 and gain >= 2 else "unproven" if gain >= 5 else "no",
        }
        return row | {"verdict": _in_words(row, self.level, horizons)}


def gain_over(baseline: np.ndarray, errors: np.ndarray, horizons: float) -> tuple[float, ...]:
    """The fall in error and its 95% interval, from forecasts that span so many `horizons`."""
    count = len(errors)
    if baseline.mean() <= 1e-6 * errors.mean():  # it is never wrong, rounding aside
        return np.nan, np.nan, np.nan
    if count < _FEWEST_FOR_AN_INTERVAL or horizons < 3:
        return 100 * (1 - errors.mean() / baseline.mean()), np.nan, np.nan
    block = min(max(5, round(2 * count / horizons)), count // 4)
    size = baseline.mean()
    found = paired_bootstrap(
        [Paired(baseline[None] / size, errors[None] / size, np.ones(count))], block=block
    )
    return found.gain_percent, found.gain_low, found.gain_high


def _miss(rows: pd.DataFrame, column: str) -> pd.Series:
    return (rows[column] - rows["y"]).abs()


def _in_words(row: dict[str, Any], level: float, horizons: float) -> str:
    opening = {
        "yes": "Analogs help here.",
        "unproven": "Analogs may help here, but the backtest cannot show it.",
        "no": "Analogs do not help here.",
    }[row["helps"]]
    if np.isnan(row["gain"]):
        return f"{opening} {NAIVE[row['best_naive']].capitalize()} was never wrong."
    gain, guide = round(row["gain"], 1), round(row["guide_gain"], 1)
    side = f"{abs(gain):.1f}% {'below' if gain > 0 else 'above'}" if gain else "the same as"
    sure = f" (95% interval of the gain: {row['gain_low']:.1f}% to {row['gain_high']:.1f}%)"
    sure *= bool(np.isfinite(row["gain_low"]))
    sentences = [
        opening,
        f"Over {row['forecasts']} earlier forecasts the error was {side} that of "
        f"{NAIVE[row['best_naive']]}, the best naive rule{sure}.",
        f"The guide alone gains {guide + 0:.1f}%, and the episodes "
        f"{'add' if gain >= guide else 'take away'} {abs(gain - guide):.1f} points.",
        f"The {level:g}% intervals held {row['coverage']:.0f}% of outcomes.",
    ]
    if horizons < _SHORT:
        sentences.append(
            f"The backtest spans only {horizons:.0f} horizons, so these figures are rough."
        )
    return " ".join(sentences).replace(" -", " −")
