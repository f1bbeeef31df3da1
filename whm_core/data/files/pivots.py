"""Tables whose times run across the page."""

import re

import numpy as np
import pandas as pd

from whm_core.data.files.cells import MONTHS, TOTAL, kind_of_cell, row_in_words, text
from whm_core.data.files.columns import column_called
from whm_core.data.files.findings import Findings
from whm_core.data.files.load import distinct_names
from whm_core.data.files.options import ReadOptions


def unstacked(table: pd.DataFrame, found: Findings) -> pd.DataFrame:
    """A row for each year and a column for each month, as a row for each month."""
    months = list(table.columns[1:13])
    if len(months) < 12 or not all(map(re.match, MONTHS, map(str.lower, months))):
        return table
    years = table.iloc[:, 0].astype(object).map(text)
    is_year = years.map(_is_period).to_numpy(bool)
    found.notes.append("Read the table of years by months as one series.")
    found.set_aside("columns", table.columns[13:])
    found.set_aside("rows", list(filter(None, map(row_in_words, table[~is_year].to_numpy()))))
    dates = [f"{year}-{month:02}" for year in years[is_year] for month in range(1, 13)]
    cells = table.loc[is_year, months].to_numpy(object).ravel()
    months_so_far = len(np.trim_zeros(np.array([text(cell) != "" for cell in cells]), "b"))
    return pd.DataFrame({"ds": dates, "y": cells}, table.index[is_year].repeat(12))[:months_so_far]


def turned(table: pd.DataFrame, options: ReadOptions, found: Findings) -> pd.DataFrame | None:
    """A table with a row for each series and a column for each date, the usual way round."""
    ends = table.columns[[-2, -1]] if table.shape[1] > 3 else []
    if options.time_col or not any(map(_is_period, ends)):
        return None
    periods = [name for name in table if _is_period(name)]
    labels = [
        name for name in table.columns.difference(periods, sort=False) if not TOTAL.search(name)
    ]
    if len(periods) < 3 or any(kind_of_cell(table[name].iloc[0]) == "date" for name in labels):
        return None
    table = table[table[periods].map(text).ne("").any(axis=1)]
    if options.id_col:
        labels = [column_called(options.id_col, table.columns, "id_col")]
    spelt = table[labels].map(text)
    enough = next(
        (n for n in range(1, len(labels)) if not spelt.iloc[:, :n].duplicated().any()), None
    )
    names = [" / ".join(filter(None, row)) for row in spelt.iloc[:, :enough].to_numpy()]
    if (
        len(table) > 3
        and all(re.fullmatch(r"\d+", name) for name in names)
        and periods[0].isdecimal()
    ):
        return None  # steps down the side, and series that are numbered like years
    found.notes.append("Read each row as a series, since the columns are named by date.")
    found.set_aside("columns", table.columns.difference([*periods, *labels[:enough]]))
    cells = np.column_stack([periods, table[periods].to_numpy(object).T])
    return pd.DataFrame(cells, range(1, len(cells) + 1), distinct_names(pd.Index(["ds", *names])))


def _is_period(name: str) -> bool:
    return kind_of_cell(name) == "date" or bool(re.fullmatch(r"(19|20)\d\d", name))
