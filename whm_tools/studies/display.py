"""Result tables and comparisons as text for people."""

import re
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from whm_core.evaluation.comparisons import diagnose_regimes, select
from whm_tools.reading.cells import FORMULA
from whm_tools.studies.names import label

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # At the start of a row, the line break before it would take these for its own arguments.
    | {character: "{" + character + "}" for character in "[]*"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"×": r"$\times$", "−": "$-$", "–": "--", "†": r"\dag{}", "‡": r"\ddag{}"}
)


def with_decimals(
    table: pd.DataFrame, columns: Mapping[Hashable, int] | None = None, *, others: int = 4
) -> pd.DataFrame:
    """The table, with a note of how many decimals `formatted` is to show in each column."""
    table = table.copy()
    table.attrs["decimals"] = dict.fromkeys(table.columns, others) | dict(columns or {})
    return table


def formatted(table: pd.DataFrame, decimals: int | Mapping[Hashable, int] = 4) -> pd.DataFrame:
    """Every cell as text. `decimals` is for all the columns, or for some by name.

    The studies' tables bring their own decimals, which only a column's name overrides.
    """
    others, named = (decimals, {}) if isinstance(decimals, int) else (4, decimals)
    places = {**table.attrs.get("decimals", {}), **named}

    def text(value: object, places: int) -> str:
        if pd.isna(value):
            return "–"
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        return f"{value:.{places}f}" if isinstance(value, float | np.floating) else str(value)

    cells = {name: [text(cell, places.get(name, others)) for cell in table[name]] for name in table}
    return pd.DataFrame(cells, table.index, table.columns)


def flattened(table: pd.DataFrame) -> pd.DataFrame:
    """The table with one row of headings, and with any named index as its first columns."""
    names = [", ".join(name) if isinstance(name, tuple) else name for name in table.columns]
    return table.set_axis(names, axis=1).reset_index(drop=not any(table.index.names))


def csv_bytes(table: pd.DataFrame, digits: int = 12) -> bytes:
    """A spreadsheet would run a name such as "=A1" as a formula, so an apostrophe goes before it.

    The byte order mark is what makes Excel read the file as UTF-8.
    """

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell

    texts = [name for name in table if table[name].dtype.kind == "O"]
    safe = table.assign(**{name: table[name].map(as_text) for name in texts})
    text = safe.rename(columns=as_text).to_csv(
        index=False, float_format=f"%.{digits}g", lineterminator="\n"
    )
    return text.encode("utf-8-sig")


def latex(table: pd.DataFrame, decimals: int | Mapping[Hashable, int] = 4) -> str:
    """A `tabular` for the booktabs package, in which all text stays text."""

    def escaped(cell: object) -> str:
        return " ".join(str(cell).split()).translate(_LATEX)

    text = formatted(table, decimals).map(escaped).rename(columns=escaped)
    text = text.rename_axis(columns=[None] * text.columns.nlevels)
    if any(names := text.index.names):
        text = text.rename(index=escaped).rename_axis([escaped(name or "") for name in names])
        text = text.reset_index(allow_duplicates=True)
    return text.style.hide().to_latex(hrules=True, multicol_align="c")


def verdict(
    comparisons: pd.DataFrame, baseline: str, method: str, scheme: str, metric: str = "analog_mse"
) -> str:
    """One sentence on how a method fared against a baseline on one data set."""
    rows = select(comparisons, baseline=baseline, method=method, scheme=scheme, metric=metric)
    each, mean = rows[rows["horizon"] != "mean"], rows[rows["horizon"] == "mean"].iloc[0]
    return (
        f"{label(method)} beats {label(baseline)} at {(each['gain_percent'] > 0).sum()} of "
        f"{len(each)} horizons, {(each['low'] > 0).sum()} of them significantly. Its mean gain is "
        f"{mean['gain_percent']:+.1f}% (95% interval {mean['gain_low']:+.1f} to "
        f"{mean['gain_high']:+.1f})."
    )


def regime_sentence(comparisons: pd.DataFrame, scheme: str) -> str:
    row = diagnose_regimes(comparisons, scheme).query("horizon == 'mean'").iloc[0]
    caution = " A random walk is candidate-global too, so this is no sign of predictability."
    return (
        f"By the {scheme} test, the regime of {row['dataset']} is **{row['regime']}**."
        + " That rests on one seed, which cannot be resampled." * bool(row["one_seed"])
        + caution * (row["regime"] == "candidate-global")
    )


def bullets(*sentences: str) -> str:
    return "\n".join(f"- {sentence}" for sentence in sentences)
