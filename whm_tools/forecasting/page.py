"""The one page that an analysis leaves, and the tables that lie beside it."""

import base64
import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from whm_tools.forecasting import pictures
from whm_tools.forecasting.episodes import Found
from whm_tools.forecasting.export import csv_bytes
from whm_tools.forecasting.reasons import explain, kind_of_day
from whm_tools.forecasting.tables import bounds
from whm_tools.forecasting.verdict import Backtest
from whm_tools.forecasting.wording import number, rows_in_words, when
from whm_tools.reading.flags import with_flags

DETAILED = 8  # series with pictures of their own; more would make the page heavy
_LISTED = 32  # rows of a table


@dataclass(frozen=True, kw_only=True)
class Analysis:
    title: str
    levels: np.ndarray
    covariates: tuple[str, ...]
    shown: dict[str, Found]  # the series that get pictures
    forecast: pd.DataFrame
    peak_and_total: pd.DataFrame
    analogs: pd.DataFrame
    episodes: int  # that were asked for
    warnings: pd.DataFrame
    notes: tuple[str, ...]
    backtest: Backtest | str  # or why there is none
    retrievers: pd.DataFrame | None
    regime: pd.Series | None

    def files(self) -> dict[str, bytes]:
        skill = self.backtest.skill if isinstance(self.backtest, Backtest) else None
        rows = [*self.warnings.to_numpy(), *self._shortfalls()]
        rows += [(self.title, "reading", note) for note in self.notes]
        doubts = pd.DataFrame(rows, columns=self.warnings.columns)
        tables = {
            "forecast": self.forecast,
            "peak_and_total": self.peak_and_total,
            "analogs": self.analogs,
            "warnings": doubts.assign(message=doubts["message"].map(with_flags)),
            "backtest": pd.DataFrame(columns=["unique_id", "verdict"]) if skill is None else skill,
        }
        files = {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
        return files | {"index.html": self._page(skill).encode()}

    def _shortfalls(self) -> list[tuple[str, str, str]]:
        listed = self.analogs["unique_id"].value_counts()
        rows = [
            (name, "few episodes", f"There are {count} separate episodes, not {self.episodes}.")
            for name in self.forecast["unique_id"].unique()
            if (count := listed.get(name, 0)) < self.episodes
        ]
        if isinstance(self.backtest, str):
            return [*rows, (self.title, "no backtest", self.backtest)]
        return rows + [
            (name, "no backtest", f"There is no backtest: {why.rstrip('.')}.")
            for name, why in self.backtest.skipped.items()
        ]

    def _page(self, skill: pd.DataFrame | None) -> str:
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
        )
        environment.filters |= {"number": number, "embedded": _embedded, "with_flags": with_flags}
        template = environment.from_string(
            Path(__file__).with_name("page.html.jinja").read_text("utf-8")
        )
        setup = next(iter(self.shown.values())).model.setup
        skills = (
            {} if skill is None else {row["unique_id"]: row for row in skill.to_dict("records")}
        )
        names = self.forecast["unique_id"].unique().tolist()
        first = list(dict.fromkeys([*self.shown, *(n for n in skills if n in names), *names]))[
            :_LISTED
        ]
        return template.render(
            analysis=self,
            setup=setup,
            horizon=rows_in_words(setup.horizon, setup.clock),
            level=f"{self.levels[0]:g}",
            count=len(names),
            skills=skills,
            summary=[self._summary(name) for name in first],
            overview=pictures.overview(list(self.shown.values()), self.levels)
            if len(self.shown) > 1
            else None,
            warnings=self.warnings.to_dict("records"),
            listed=_LISTED,
            sections=[self._section(name, found) for name, found in self.shown.items()],
        )

    def _summary(self, name: str) -> dict[str, Any]:
        wholes = _of(self.peak_and_total, name).set_index("quantity")
        found: dict[str, Any] = {"name": name, "kinds": _of(self.warnings, name)["kind"].tolist()}
        for quantity, (centre, low, high) in wholes[
            ["forecast", *bounds(self.levels[0])]
        ].iterrows():
            width = (high - low) or abs(centre) or 1
            found[quantity] = [number(value, width) for value in (centre, low, high)]
        return found

    def _section(self, name: str, found: Found) -> dict[str, Any]:
        model, times = found.model, found.present.times
        clock, choices = model.setup.clock, model.fit.choices
        section = {
            **self._summary(name),
            "span": " to ".join(dict.fromkeys(when(time, clock) for time in (times[0], times[-1]))),
            "day_type": kind_of_day(model, len(model.series.values), times),
            "picture": pictures.forecast_and_episodes(found, self.levels),
            "history": pictures.history(found),
            "episodes": [
                explain(one, model, found.present, self.covariates) for one in found.episodes
            ],
            "overlapping": found.overlapping,
            "since": when(model.series.times[0], clock),
            "choices": model.summary,
            "lookback": rows_in_words(choices.lookback, clock),
            "cycles": [rows_in_words(cycle, clock) for cycle in choices.cycles],
            "aligned_only": choices.aligned_only,
            "untested": self.backtest
            if isinstance(self.backtest, str)
            else self.backtest.skipped.get(name),
        }
        if isinstance(self.backtest, Backtest) and not section["untested"]:
            periods = _of(self.backtest.by_period, name).to_dict("records")
            section |= {
                "by_step": pictures.backtest(_of(self.backtest.by_step, name), self.backtest.level),
                "periods": {row["period"]: row for row in periods},
                "scale": periods[0]["error"] or 1,
            }
        return section


def _of(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[table["unique_id"] == name]


def _embedded(figure: pictures.Picture) -> str:
    """A palette makes the picture a third of the size."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the page itself spells every name
        figure.savefig(raw := io.BytesIO(), format="png", dpi=130, pil_kwargs={"compress_level": 0})
    Image.open(raw).convert("RGB").quantize(192).save(small := io.BytesIO(), "png")
    return "data:image/png;base64," + base64.b64encode(small.getvalue()).decode()
