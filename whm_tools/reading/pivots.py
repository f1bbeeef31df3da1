"""Tables whose times run across the page."""

import re

import numpy as np
import pandas as pd

from whm_tools.reading.cells import ID_NAME, MONTHS, TOTAL, key, kind_of_cell, text
from whm_tools.reading.columns import column_called
from whm_tools.reading.options import Findings
from whm_tools.reading.load import distinct_names
from whm_tools.reading.options import ReadOptions

_NUMBERED_STEP = re.compile(r"(?:[dtvw]|day|week|month|step|period)?[_ ]?(\d+)", re.I)


def unstacked(table: pd.DataFrame, options: ReadOptions, found: Findings) -> pd.DataFrame:
    """Years by months, or days by times of day, with a row for each reading."""
    across = [name for name in table.columns[:1500] if kind_of_cell(name) == "time"]
    part = "time"
    if len(across) < 12:
        part, across = "month", [name for name in table if key(name) in MONTHS]
        if len({MONTHS[key(name)] for name in across}) != 12:
            return table
    labels = list(table.columns[: table.columns.get_loc(across[0])])
    if part == "month":
        labels = labels if labels and _is_period(text(table[labels[-1]].iloc[0])) else []
    if not labels or options.target_col in across:
        return table
    found.notes.append(f"Read the columns {across[0]!r} to {across[-1]!r} as one after another.")
    found.set_aside("columns", table.columns.difference([*labels, *across]))
    tall = table[labels].iloc[np.repeat(np.arange(len(table)), len(across))]
    if part == "month":
        tall = tall.rename(columns={labels[-1]: "year"})
    cells = table[across].to_numpy(object).ravel()
    tall = tall.assign(**{part: np.tile(across, len(table)), "y": cells})
    return tall[[text(cell) != "" for cell in cells]]


def turned(table: pd.DataFrame, options: ReadOptions, found: Findings) -> pd.DataFrame | None:
    """A table with a row for each series and a column for each step, the usual way round."""
    steps = None if options.time_col else _steps_across(table)
    if not steps:
        return None
    labels = [name for name in table if name not in steps and not TOTAL.search(name)]
    if not labels or any(kind_of_cell(table[name].iloc[0]) == "date" for name in labels):
        return None
    table = table[table[list(steps)].map(text).ne("").any(axis=1)]
    if options.id_col:
        labels = [column_called(options.id_col, table.columns, "id_col")]
    spelt = table[labels].astype(object).map(text)
    unique = (n for n in range(1, len(labels)) if not spelt.iloc[:, :n].duplicated().any())
    labels = labels[: next(unique, None)]
    names = [" / ".join(filter(None, row)) for row in spelt[labels].to_numpy()]
    named = options.id_col or ID_NAME.fullmatch(labels[0]) or kind_of_cell(min(steps)) == "date"
    if not named and all(map(str.isdecimal, names)):
        return None  # steps down the side, and series that are numbered like years
    found.notes.append(f"Read each row as a series, with its steps from {next(iter(steps))!r} on.")
    found.set_aside("columns", table.columns.difference([*steps, *labels]))
    cells = np.column_stack([list(steps.values()), table[list(steps)].to_numpy(object).T])
    return pd.DataFrame(cells, range(1, len(cells) + 1), distinct_names(pd.Index(["ds", *names])))


def _steps_across(table: pd.DataFrame) -> dict[str, str]:
    """The time of each column that is named by a date, or numbered as d_1 is beside an id."""
    names = list(table.columns)
    if len(names) > 3 and any(map(_is_period, names[-3:])):
        periods = {name: name for name in names if _is_period(name)}
        return periods if len(periods) > 2 else {}
    if ID_NAME.fullmatch(names[0]) and kind_of_cell(table.iloc[0, 0]) == "text":
        matches = filter(None, map(_NUMBERED_STEP.fullmatch, names))
        numbered = {match[0]: match[1] for match in matches}
        if len(numbered) > 10 and table.iloc[:, 0].is_unique:
            return numbered
    return {}


def _is_period(name: str) -> bool:
    return kind_of_cell(name) == "date" or bool(re.fullmatch(r"(19|20)\d\d", name))
