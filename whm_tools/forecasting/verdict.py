"""What a backtest shows: errors against naive forecasts, coverage, and a verdict in plain words."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_core.evaluation.bootstrap import Paired, paired_bootstrap

Level = Iterable[float] | float | None
DECILES = np.arange(1, 10) / 10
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


def checked_levels(level: Level) -> np.ndarray:
    """Percentages, in rising order."""
    given = [] if level is None else list(level) if isinstance(level, Iterable) else [level]
    if not all(isinstance(one, Real) and 1 <= float(one) < 100 for one in given):
        raise WhmError(f"level takes percentages from 1 to under 100, as [80, 95], not {level!r}.")
    return np.unique(np.array(given, float))


def bounds(level: float) -> list[str]:
    """The names of an interval's two columns."""
    return [f"lo-{level:g}", f"hi-{level:g}"]


def quantile_levels(levels: np.ndarray) -> np.ndarray:
    """The median, and then each interval's two ends."""
    return np.append(0.5, 0.5 + np.outer(levels, [-1, 1]) / 200)


def forecast_columns(quantiles: np.ndarray, levels: np.ndarray) -> dict[str, np.ndarray]:
    """`forecast`, `lo-80`, `hi-80` and so on, from quantiles at `quantile_levels`."""
    names = ["forecast", *(name for level in levels for name in bounds(level))]
    return dict(zip(names, quantiles.reshape(-1, len(names)).T, strict=True))


def quantile_loss(deciles: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mean pinball loss, which judges the intervals as well as the median."""
    miss = y[..., None] - deciles
    return np.maximum(DECILES * miss, (DECILES - 1) * miss).mean(axis=-1)


@dataclass(frozen=True)
class Backtest:
    """Errors are mean absolute errors in each series' units. Gains and coverage are in percent."""

    steps: pd.DataFrame  # `cross_validation`'s table, with the baselines and the kind of period
    peaks_and_totals: pd.DataFrame
    level: float  # of the intervals that are judged
    skipped: dict[str, str]
    retrievers: pd.DataFrame | None = None  # best first, if they were ranked

    @cached_property
    def skill(self) -> pd.DataFrame:
        """A row for each series, ending in its verdict."""
        steps = self.steps
        scores = self._errors.join(steps[["loss", "equal_weights_loss"]])
        windows = _grouped(scores, [steps["unique_id"], steps["cutoff"]]).mean()
        series = _grouped(steps, "unique_id")
        horizons = series["ds"].nunique() / steps["step"].max()
        each = np.split(windows.to_numpy(), series["cutoff"].nunique().cumsum().iloc[:-1])
        rows = [
            _skill(dict(zip(windows.columns, own.T, strict=True)), count, self.level)
            for own, count in zip(each, horizons, strict=True)
        ]
        return pd.DataFrame(rows, horizons.index).reset_index()

    @cached_property
    def by_step(self) -> pd.DataFrame:
        keys = [self.steps["unique_id"], self.steps["step"]]
        return _grouped(self._errors, keys).mean().reset_index()

    @cached_property
    def by_period(self) -> pd.DataFrame:
        """Error and coverage in unusual periods, and of the horizon's peak and total."""
        steps, wholes = self.steps, self.peaks_and_totals
        parts = {"all": steps} | {text: steps[steps[flag]] for flag, text in _PERIODS.items()}
        parts |= {f"the horizon's {q}": wholes[wholes["quantity"] == q] for q in ("peak", "total")}
        tables = [self._period(period, rows) for period, rows in parts.items() if len(rows)]
        table = pd.concat(tables).reset_index()
        order = np.argsort(pd.factorize(table["unique_id"])[0], kind="stable")
        return table.iloc[order].reset_index(drop=True)

    def _period(self, period: str, rows: pd.DataFrame) -> pd.DataFrame:
        error = (rows["forecast"] - rows["y"]).abs()
        rows = rows.assign(period=period, error=error, coverage=self._held(rows))
        return _grouped(rows, ["unique_id", "period"]).agg(
            forecasts=("cutoff", "nunique"), error=("error", "mean"), coverage=("coverage", "mean")
        )

    @cached_property
    def _errors(self) -> pd.DataFrame:
        rivals = self.steps.filter(["forecast", "guide", "equal_weights", "backbone", *NAIVE])
        return rivals.sub(self.steps["y"], axis=0).abs().assign(coverage=self._held(self.steps))

    def _held(self, rows: pd.DataFrame) -> pd.Series:
        low, high = (rows[name] for name in bounds(self.level))
        return 100.0 * rows["y"].between(low, high)


def _grouped(table: pd.DataFrame, keys: Any) -> Any:
    """In the order that the groups come, and with none for a category that has no rows."""
    return table.groupby(keys, sort=False, observed=True)


@dataclass(frozen=True, repr=False)
class Diagnosis:
    backtest: Backtest
    retrievers: pd.DataFrame
    regime: pd.Series

    @property
    def skill(self) -> pd.DataFrame:
        return self.backtest.skill

    def __repr__(self) -> str:
        verdicts = self.skill["unique_id"].astype(str) + ": " + self.skill["verdict"]
        ranked = self.retrievers.to_string(index=False, float_format="{:.3g}".format)
        return "\n\n".join([*verdicts, ranked, self.regime["meaning"]])


def gain_over(baseline: np.ndarray, errors: np.ndarray, horizons: float) -> tuple[float, ...]:
    """The fall in error and its 95% interval, from forecasts that span so many `horizons`."""
    count = len(errors)
    if baseline.mean() <= 1e-6 * errors.mean():  # it is never wrong, rounding aside
        return np.nan, np.nan, np.nan
    if count < _FEWEST_FOR_AN_INTERVAL or horizons < 3:
        return 100 * (1 - errors.mean() / baseline.mean()), np.nan, np.nan
    block = min(max(5, round(2 * count / horizons)), count // 4)
    size = baseline.mean()
    pair = Paired(baseline[None] / size, errors[None] / size, np.ones(count))
    found = paired_bootstrap([pair], block=block)
    return found.gain_percent, found.gain_low, found.gain_high


def overall_gain(skill: pd.DataFrame) -> tuple[float, str] | None:
    """Over all the series, each counting alike, and the one naive rule that does best on them.

    A series' own best rule is picked in hindsight, which flatters it where the backtest is short.
    """
    errors = skill.filter(["error", *(f"{name}_error" for name in NAIVE)])
    size = errors.drop(columns="error").mean(axis=1)
    means = errors.div(size.where(size > 1e-6 * errors["error"]), axis=0).mean()
    naive = min(NAIVE, key=lambda name: means[f"{name}_error"])
    gain = gain_over(means[[f"{naive}_error"]].to_numpy(), means[["error"]].to_numpy(), 0)[0]
    return None if np.isnan(gain) else (gain, NAIVE[naive])


def _skill(errors: dict[str, np.ndarray], horizons: float, level: float) -> dict[str, Any]:
    """From each forecast's mean errors."""
    naive = min(NAIVE, key=lambda name: errors[name].mean())
    alone = "backbone" if "backbone" in errors else "guide"
    row: dict[str, Any] = {"forecasts": len(errors["forecast"]), "error": errors["forecast"].mean()}
    row |= {f"{name}_error": errors[name].mean() for name in ("guide", alone, *NAIVE)}
    row["best_naive"] = naive
    for name, baseline, own in (
        ("gain", naive, "forecast"),
        ("episodes_gain", alone, "forecast"),
        ("relevance_gain", "equal_weights_loss", "loss"),
    ):
        found = gain_over(errors[baseline], errors[own], horizons)
        row |= dict(zip((name, f"{name}_low", f"{name}_high"), found, strict=True))
    for name in ("guide", alone):
        row[f"{name}_gain"] = gain_over(errors[naive], errors[name], 0)[0]
    row["coverage"] = errors["coverage"].mean()
    proven = row["gain_low"] > 0 and row["gain"] >= 2
    row["helps"] = "yes" if proven else "unproven" if row["gain"] >= 5 else "no"
    row["episodes_help"] = _side(row, "episodes_gain")
    return row | {"verdict": _in_words(row, alone, level, horizons)}


def _side(row: dict[str, Any], gain: str) -> str:
    return "yes" if row[f"{gain}_low"] > 0 else "no" if row[f"{gain}_high"] < 0 else "tie"


def _in_words(row: dict[str, Any], alone: str, level: float, horizons: float) -> str:
    clearly = "clearly " if row["gain"] >= 0.05 else ""
    opening = {
        "yes": "The forecast beats the naive rules.",
        "unproven": "The forecast may beat the naive rules, but the backtest cannot show it.",
        "no": f"The forecast does not {clearly}beat the naive rules.",
    }[row["helps"]]
    if np.isnan(row["gain"]):
        return f"{opening} {NAIVE[row['best_naive']].capitalize()} was never wrong."

    def change(gain: str, subject: str, measure: str, rival: str) -> str:
        if np.isnan(size := abs(row[gain])):
            return f"{rival.capitalize()} was never wrong."
        if size < 0.05:
            return f"{subject} leave the {measure} of {rival} as it is."
        way = "lower" if row[gain] > 0 else "raise"
        noise = ", which is within noise" * bool(row[f"{gain}_low"] <= 0 <= row[f"{gain}_high"])
        return f"{subject} {way} the {measure} of {rival} by {size:.1f}%{noise}."

    gain = round(row["gain"], 1)
    side = f"{abs(gain):.1f}% {'below' if gain > 0 else 'above'}" if gain else "the same as"
    sure = f" (95% interval of the gain: {row['gain_low']:.1f}% to {row['gain_high']:.1f}%)"
    sure *= bool(np.isfinite(row["gain_low"]))
    forecasts = f"{row['forecasts']} earlier forecast" + "s" * (row["forecasts"] > 1)
    sentences = [
        opening,
        f"Over {forecasts} its error was {side} that of "
        f"{NAIVE[row['best_naive']]}, the best naive rule{sure}.",
        change("episodes_gain", "The episodes", "error", f"the {alone} alone"),
        change("relevance_gain", "Their weights", "quantile loss", "an equal weighting"),
        f"The {level:g}% intervals held {row['coverage']:.0f}% of outcomes.",
    ]
    if horizons < _SHORT:
        spanned = f"{horizons:.0f} horizons" if horizons >= 1.5 else "one horizon"
        rough = "rough" if sure else "rough, and cannot be told from chance"
        sentences.append(f"The backtest spans only {spanned}, so these figures are {rough}.")
    elif not sure:
        sentences.append("With so few forecasts, these figures cannot be told from chance.")
    return " ".join(sentences).replace(" -", " −")
