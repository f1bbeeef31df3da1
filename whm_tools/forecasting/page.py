"""An analysis of a user's data: its tables, and the one page that holds them all."""

import base64
import copy
import gzip
import hashlib
import json
import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jinja2
import numpy as np
import pandas as pd

from whm_core.errors import WhmError, check_choice
from whm_tools.batch.folders import write_report
from whm_tools.forecasting.episodes import number
from whm_tools.forecasting.plots import ROUNDING, by_series, compare, extent, levels_of, recent_rows
from whm_tools.forecasting.verdict import NAIVE, Backtest, Level, bounds, overall_gain
from whm_tools.reading.cells import text
from whm_tools.studies.display import csv_bytes

if TYPE_CHECKING:
    from whm_tools.forecasting.forecaster import AnalogForecaster

_FOLDER = Path(__file__).parent
_MAILABLE = 9_900_000  # bytes
_PICTURED, _PATHS = 5, 5  # episodes and sample paths that are drawn for a series
_FEW = 200  # series; with more, pictures are coarser and have no sample paths
_LONG = 40_000  # rows of forecasts; with more, they are coarser still, and the list has no sketches
_ERRORS = ("forecast", "equal_weights", "guide", "backbone", *NAIVE)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Analysis:
    """A forecaster's answers for every series. A notebook shows it as its page."""

    title: str
    as_of: Any  # the time after which readings were left out, if any were
    first: tuple[str, ...]  # the series that are listed first, and open
    history: pd.DataFrame
    choices: pd.DataFrame
    forecast: pd.DataFrame
    peak_and_total: pd.DataFrame
    paths: pd.DataFrame
    analogs: pd.DataFrame
    outcomes: pd.DataFrame
    effects: pd.DataFrame
    warnings: pd.DataFrame
    notes: tuple[str, ...]
    search: Mapping[str, Any]
    backtest: Backtest | None
    regime: pd.Series | None

    @classmethod
    def of(
        cls,
        model: "AnalogForecaster",
        *,
        title: str = "Forecast",
        level: Level = (80,),
        k: int = 10,
        series: Any = (),
        diagnose: bool = False,
        as_of: Any = None,
        X_df: Any = None,
        start: Any = None,
        **search: Any,
    ) -> Self:
        """`series` are listed first. `diagnose` also ranks the retrievers, and finds the regime.

        The other options are those of every question.
        """
        asked = search | {"X_df": X_df, "start": start}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the page has them
            model = copy.copy(model) if as_of is None else model.as_of(as_of)
            model.alias = None  # the files always have the same columns
            forecast, doubts = model.predict(level, **asked), _named(model.warnings(**asked))
            if not levels_of(forecast):
                raise WhmError("A page needs at least one level, as level=80.")
            names = dict.fromkeys(map(text, forecast["unique_id"].unique()))
            first = tuple(map(text, series if pd.api.types.is_list_like(series) else [series]))
            for name in first:
                check_choice("series", name, [*names, *doubts["unique_id"]])
            try:
                backtest = model.backtest(level=level, retrievers=diagnose, **search)
                untested = [
                    (name, "no backtest", f"There is no backtest: {why.rstrip('.')}.")
                    for name, why in backtest.skipped.items()
                    if name in names
                ]
            except WhmError as error:  # series can be long enough to forecast, and not to test
                backtest, untested = None, [(title, "no backtest", str(error))]
            paths = pd.DataFrame(columns=["unique_id", "y"])
            if len(names) <= _FEW:
                paths = model.sample_paths(**asked)
                paths = paths[paths["path"] % (paths["path"].max() // _PATHS) == 0]
            return cls(
                title=title,
                as_of=model.cutoff,
                first=first,
                history=model.history(),
                choices=model.choices,
                forecast=forecast,
                peak_and_total=model.peak_and_total(level, **asked),
                paths=paths,
                analogs=model.analogs(k, **asked),
                outcomes=model.outcomes(min(k, _PICTURED), **asked),
                effects=model.effects(),
                warnings=pd.DataFrame([*doubts.to_numpy(), *untested], columns=doubts.columns),
                notes=model.notes,
                search={"retriever": model.retriever} | search,
                backtest=backtest,
                regime=model.regime() if diagnose and backtest else None,
            )

    def files(self) -> dict[str, bytes]:
        """`index.html`, and the CSV files that can also be downloaded from it."""
        page = _Page(self)
        return page.files | {"index.html": page.html().encode(errors="replace")}

    def save(self, folder: str | Path) -> Path:
        """Write `files()`, and give the page's path. Only an earlier analysis is replaced."""
        write_report(folder := Path(folder).expanduser(), self.files())
        return folder / "index.html"

    def __repr__(self) -> str:
        return f"<Analysis of {self.title}: {self.forecast['unique_id'].nunique():,} series>"

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts allow-downloads" style="width:100%; height:50rem; border:0"'
        return f'<iframe {frame} srcdoc="{escape(_Page(self).html())}"></iframe>'


class _Page:
    """Everything in words and numbers is rendered here. The page's script only draws and searches.

    Mail previews and JupyterLab run no scripts, so each series' parts are plain HTML as far as the
    size allows. The other parts are compressed with the data, and the script puts them in place.
    """

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, backtest = analysis, analysis.backtest
        self.levels, self.pasts = levels_of(analysis.forecast), by_series(_named(analysis.history))
        self.rows = _named(analysis.forecast).groupby("unique_id", sort=False).indices
        self.columns = ["forecast", *(name for one in self.levels for name in bounds(float(one)))]
        self.values = analysis.forecast[self.columns].to_numpy(float)
        self.extents = {name: extent(past.to_numpy()) for name, past in self.pasts.items()}
        self.times = pd.Index(analysis.forecast["ds"])
        self.scales = {name: self._scale(name) for name in self.rows}
        self.few, self.long = len(self.rows) <= _FEW, len(self.values) > _LONG
        share = (48_000 if self.long else 120_000) // len(self.rows)
        self.points = min(max(share, 48), 1200)  # of one line
        self.skill = backtest.skill if backtest else pd.DataFrame(columns=["unique_id", "verdict"])
        tables = {name: getattr(analysis, name) for name in ("analogs", "effects", "warnings")}
        tables |= {"wholes": analysis.peak_and_total, "choices": analysis.choices}
        tables |= {"skill": self.skill, "periods": backtest.by_period if backtest else self.skill}
        self.records = {name: _records(table) for name, table in tables.items()}
        self.outcomes = _arrays(analysis.outcomes, ["unique_id", "rank"], ["y", "expected"])
        self.paths = _arrays(analysis.paths, "unique_id", ["y"])
        self.errors = [name for name in _ERRORS if backtest and name in backtest.by_step]
        columns = ["coverage", *self.errors]
        self.by_step = _arrays(backtest.by_step, "unique_id", columns) if backtest else {}
        clocks = {self.records["choices"][name][0]["steps"]: name for name in self.rows}.values()
        self.when = _Dates(
            [self.pasts[name].index.append(self.times[self.rows[name]]) for name in clocks]
        )

    @cached_property
    def files(self) -> dict[str, bytes]:
        analysis = self.analysis
        notes = [(analysis.title, "reading", note) for note in analysis.notes]
        doubts = [*analysis.warnings.to_numpy(), *notes]
        tables = {
            "forecast": self._rounded(analysis.forecast),
            "peak_and_total": self._rounded(analysis.peak_and_total),
            "analogs": self._rounded(analysis.analogs),
            "effects": analysis.effects,
            "backtest": self._rounded(self.skill),
            "warnings": pd.DataFrame(doubts, columns=analysis.warnings.columns),
        }
        return {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}

    def html(self) -> str:
        analysis, doubts = self.analysis, self.analysis.warnings
        left_out = doubts.loc[doubts["kind"] == "left out", "unique_id"]
        names = list(dict.fromkeys([*analysis.first, *self.rows, *left_out]))
        series = [self._series(name) for name in names]
        scripts = [_asset(name) for name in ("d3.min.js", "plot.min.js", "page.js")]
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_FOLDER),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"number": number, "when": self.when, "percent": _percent}
        environment.tests["known"] = math.isfinite
        macros: Any = environment.get_template("page.html.jinja").make_module(
            {
                "analysis": analysis,
                "levels": self.levels,
                "several": len(names) > 1,
                "files": self.files,
                "scripts": scripts,
                "hashes": [_base64(hashlib.sha256(one.encode()).digest()) for one in scripts],
                "asset": _asset,
            }
        )
        parts = {  # the most needed first
            f"{part}-{index}": getattr(macros, part)(one)
            for part in ("verdict", "numbers", "sketch", "evidence")
            for index, one in enumerate(series)
            if one["name"] in self.rows and one.get(part, True)
        }
        data = {
            "dated": isinstance(self.times, pd.DatetimeIndex),
            "levels": self.levels,
            "judged": analysis.backtest and analysis.backtest.level,
            "files": {name: content.decode() for name, content in self.files.items()},
            "series": [self._pictures(name) if name in self.rows else None for name in names],
        }
        overview = self._overview()

        def rendered(plain: Mapping[str, str]) -> str:
            packed = {key: part for key, part in parts.items() if key not in plain}
            whole = json.dumps(data | {"parts": packed}, separators=(",", ":"), allow_nan=False)
            payload = _base64(gzip.compress(whole.encode(), 6, mtime=0))
            return str(macros.page(overview, series, plain, payload))

        room = _MAILABLE - len(rendered({}).encode(errors="replace"))
        sizes = np.cumsum([len(part.encode(errors="replace")) for part in parts.values()])
        return rendered(dict(list(parts.items())[: np.searchsorted(sizes, room)]))

    def _scale(self, name: str) -> float:
        """How much a series varies about now, which decides how many decimals it is given."""
        rows = self.rows[name]
        recent = self.pasts[name].to_numpy()[-recent_rows(len(rows)) :]
        span = float(np.ptp(extent(np.append(recent, self.values[rows]))))
        for (low, high), share in ((extent(recent), 1), (self.extents[name], 0.01)):
            if high - low > ROUNDING * abs(high):
                return max(span, share * (high - low))
        return max(span, abs(high) or 1)  # it has always been flat

    def _rounded(self, table: pd.DataFrame) -> pd.DataFrame:
        """To four more decimals than the page shows."""
        decimals = {name: _decimals(scale) + 4 for name, scale in self.scales.items()}
        factor = 10.0 ** _named(table)["unique_id"].map(decimals).astype(float).fillna(12)
        floats = table.select_dtypes("float")
        return table.assign(
            **{name: (floats[name] * factor).round() / factor + 0 for name in floats}
        )

    def _overview(self) -> dict[str, Any]:
        kinds: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, kind, message in self.analysis.warnings.to_numpy():
            kinds[kind][message].append(name)
        latest = max(self.rows, key=lambda name: self.times[self.rows[name][0]])
        periods = (row for rows in self.records["periods"].values() for row in rows)
        totals = [row["coverage"] for row in periods if row["period"] == "the horizon's total"]
        return {
            "count": len(self.rows),
            "latest": self.pasts[latest].index[-1],
            "times": self.times[self.rows[latest]],
            "zone": getattr(self.times, "tz", None),
            "steps": self.records["choices"][latest][0]["steps"],
            "spans": {
                name: _in_words(self.analysis.search.get(name)) for name in ("include", "exclude")
            },
            "tested": len(self.skill),
            "provable": pd.Series(self.skill.get("gain_low"), dtype=float).count(),
            "overall": overall_gain(self.skill) if len(self.skill) else None,
            "totals_held": pd.Series(totals, dtype=float).mean(),
            "helps": Counter(self.skill.get("helps", ())),
            "episodes_help": Counter(self.skill.get("episodes_help", ())),
            "coverage": pd.Series(self.skill.get("coverage"), dtype=float).mean(),
            "kinds": kinds,
            "warned": len(set(self.analysis.warnings["unique_id"]) & set(self.rows)),
        }

    def _series(self, name: str) -> dict[str, Any]:
        """What the template says of one series."""
        found: dict[str, Any] = {table: rows[name] for table, rows in self.records.items()}
        found |= {"name": name, "skill": next(iter(found["skill"]), None)}
        found["periods"] = {row["period"]: row for row in found["periods"]}
        if name not in self.rows:
            return found
        values, past = self.values[self.rows[name]], self.pasts[name]
        wholes = [row[column] for row in found["wholes"] for column in self.columns]
        counted = not np.any(np.append(values, wholes).round(_decimals(self.scales[name])) % 1)
        return found | {
            "scale": self.scales[name],
            "shown": max(self.scales[name], 100 * counted),  # whole numbers get no decimals
            "times": self.times[self.rows[name]],
            "values": values.tolist(),
            "wholes": {row["quantity"]: row for row in found["wholes"]},
            "highest": values[:, 0].max(),
            "sum": values[:, 0].sum(),
            "since": past.index[0],
            "latest": past.index[-1],
            "pictured": _PICTURED,
            "sketch": not self.long and _sketch(past, values, self.scales[name]),
        }

    def _pictures(self, name: str) -> dict[str, Any]:
        """What the script draws for one series. It takes the forecast from forecast.csv."""
        rows, past, analogs = self.rows[name], self.pasts[name], self.records["analogs"][name]
        decimals, ticks, values = _decimals(self.scales[name]), _ticks(past.index), past.to_numpy()
        recent = slice(-min(recent_rows(len(rows)), max(self.points, len(rows))), None)
        found = {
            "decimals": decimals,
            "row": int(rows[0]),
            "times": _steps_between(_ticks(self.times[rows])),
            "past": self._line(ticks[recent], values[recent], 10.0**-decimals),
            "paths": [
                self._line(_ticks(self.times[rows]), path)
                for path in self.paths.get(name, np.empty(0)).reshape(-1, len(rows))
            ],
            "history": self._line(ticks, values),
            "marks": [
                [one["rank"], int(ticks[past.index.searchsorted(one["end"])])]
                for one in analogs
                if past.index[0] <= one["end"] <= past.index[-1]
            ],
            "episodes": [self._episode(one) for one in analogs[:_PICTURED]],
        }
        if (by_step := self.by_step.get(name)) is not None:
            coverage, *errors = (self._line(1 + np.arange(len(one)), one) for one in by_step.T)
            found |= {"coverage": coverage, "errors": dict(zip(self.errors, errors, strict=True))}
        return found

    def _episode(self, analog: Mapping[str, Any]) -> dict[str, Any]:
        outcome, expected = self.outcomes[analog["unique_id"], analog["rank"]].T
        steps, episode, now, rescaled = compare(self.pasts, analog, outcome)
        return {
            "episode": self._line(steps, episode),
            "now": self._line(steps[: len(now)], now),
            "expected": self._line(
                steps[len(now) - 1 :], np.append(episode[len(now) - 1], expected)
            ),
            "rescaled": rescaled,
            "grain": float(f"{np.ptp(self.extents[analog['analog_id']]) / 50:.1g}"),
        }

    def _line(self, x: np.ndarray, y: np.ndarray, unit: float | None = None) -> list[Any]:
        """The steps between x's, a unit, and the y's as whole units, which compress well.

        Unless the `unit` is given, a long line gives the least and the greatest of each stretch.
        """
        low, high = extent(y)
        finest = 1000 if self.few else 100
        span = np.nan_to_num(max(high - low, ROUNDING * abs(high))) or 1
        exact, unit = unit, unit or 2.0 ** math.floor(math.log2(span / finest))
        lines = [y]
        if len(y) > self.points and not exact:
            starts = np.arange(0, len(y), -(-2 * len(y) // self.points))
            lines = [extreme.reduceat(y, starts) for extreme in (np.fmin, np.fmax)]
            x = np.append(x[starts[:-1]], x[-1])
        whole = [[None if v != v else round(v) for v in (one / unit).tolist()] for one in lines]
        return [_steps_between(x), unit, *whole]


class _Dates:
    """Writes times no more finely than these ones need."""

    def __init__(self, series: list[pd.Index]) -> None:
        self._written: dict[Any, str] = {}
        self._layout = "step {time}"
        if isinstance(series[0], pd.DatetimeIndex):
            days = min(np.diff(np.unique(_ticks(times))).min() for times in series) / 86_400_000
            self._layout = "{time:%b %Y}" if days >= 25 else "{time:%a} {time.day} {time:%b %Y}"
            if days < 0.9:
                self._layout += " {time:%H:%M:%S}" if days * 1440 < 0.9 else " {time:%H:%M}"

    def __call__(self, time: Any, brief: bool = False) -> str:
        """`brief` leaves the year out of a time of day."""
        if (time, brief) not in self._written:
            layout = self._layout.replace(" %Y} ", "} ") if brief else self._layout
            self._written[time, brief] = layout.format(time=time)
        return self._written[time, brief]


def _sketch(past: pd.Series, forecast: np.ndarray, scale: float) -> dict[str, Any]:
    """SVG paths, a unit wide for each step and 99 high: the picture that needs no script."""
    past = past.iloc[-max(2 * len(forecast), 24) :]
    low, high = extent(np.append(past, forecast))
    now, margin = len(past) - 1, scale / 10 * (high - low < scale / 1000)
    low, high = low - margin, high + margin

    def points(start: int, values: np.ndarray) -> list[str]:
        heights = enumerate((99 * (high - values) / (high - low)).tolist(), start)
        return [f"{x} {y:.0f}" if y == y else "M" for x, y in heights]

    def path(points: list[str]) -> str:
        return "".join(f"M{run.strip()}" for run in " ".join(points).split("M") if run.strip())

    middle, *ends = (points(now, np.append(past.iloc[-1], one)) for one in forecast.T)
    bands = [[*lows, *highs[::-1]] for lows, highs in zip(ends[::2], ends[1::2], strict=True)]
    return {
        "width": now + len(forecast),
        "low": low,
        "high": high,
        "since": past.index[0],
        "past": path(points(0, past.to_numpy())),
        "forecast": path(middle),
        "bands": [path(band) for band in bands],
    }


def _named(table: pd.DataFrame) -> pd.DataFrame:
    """With each series' name as text, whatever its type in the user's frame."""
    names = {}
    for column in {"unique_id", "analog_id"} & set(table):
        codes, distinct = pd.factorize(table[column])
        names[column] = pd.Index([text(one) for one in distinct], str).take(codes)
    return table.assign(**names)


def _records(table: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    found = defaultdict(list)
    for row in _named(table).to_dict("records"):
        found[row["unique_id"]].append(row)
    return found


def _arrays(table: pd.DataFrame, by: Any, columns: list[str]) -> dict[Any, np.ndarray]:
    values = table[columns].to_numpy(float)
    return {
        key: values[rows] for key, rows in _named(table).groupby(by, sort=False).indices.items()
    }


def _ticks(times: pd.Index) -> np.ndarray:
    """Milliseconds on the series' own wall clock, whatever the reader's zone; or step numbers."""
    if isinstance(times, pd.DatetimeIndex):
        return times.tz_localize(None).to_numpy().astype("M8[ms]").astype(np.int64)
    return times.to_numpy()


def _steps_between(x: np.ndarray) -> list[int]:
    return np.diff(x, prepend=0).tolist()


def _decimals(scale: float) -> int:
    return max(0, 2 - math.floor(math.log10(scale)))


def _percent(value: float, *, signed: bool = False) -> str:
    return number(value, 10 * min(max(abs(value), 1 if signed else 0.1), 10), signed=signed) + "%"


def _in_words(spans: Any) -> str:
    listed = spans if isinstance(spans, list | tuple) else [] if spans is None else [spans]
    return ", ".join(
        "/".join(map(str, one)) if isinstance(one, tuple) else str(one) for one in listed
    )


def _asset(name: str) -> str:
    return (_FOLDER / "assets" / name).read_text("utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
