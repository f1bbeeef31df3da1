"""Finding the column names and the first reading among the top rows of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

import pandas as pd

from whm_core.data.files.cells import (
    STEP_NAMES,
    TIME_NAMES,
    commonest_kind,
    key,
    kind_of_cell,
    row_in_words,
    text,
)
from whm_core.data.files.findings import Findings
from whm_core.errors import WhmError

TOP_ROWS = 300
_JUDGED_COLUMNS = 40
_UNIT = re.compile(
    r"[\[(].*[\])]|\W*|.*[°%/²³].*|[kmg]?(wh?|g|m|l|t|v|a|s|pa)|hpa|mbar|units?|pcs|usd|eur|gbp",
    re.I,
)


def find_header(top: Sequence[Sequence[object]], found: Findings) -> tuple[list[str], int]:
    """The names, blank where there is none, and the number of rows before the readings."""
    width = max(map(len, top))
    filled = [at for at, row in enumerate(top) if any(map(text, row))]
    start = _first_reading(top, filled)
    above = {at: _padded(top[at], width) for at in filled if at < start}
    if not above:
        return [""] * width, start
    used = [at for at, cell in enumerate(_padded(top[start], width)) if cell]
    block = [at for at in above if all(later in above for later in range(at, max(above)))]
    best = max(block, key=lambda at: (*_likeness_to_names(above[at], used), at))
    for at in filled:
        if at >= start and any(map(text, top[at][len(top[best]) :])):
            raise WhmError(
                f"Row {at + 1} has {len(top[at])} cells, but the names in row {best + 1} have "
                f"{len(top[best])}. If its cells hold commas, quote them, or set sep."
            )
    names = above.pop(best)
    for other in (above[at] for at in (best - 1, best + 1) if at in above):
        repeated = Counter(filter(None, names))
        if max(repeated.values()) > 1:  # groups, whose merged cells name only their first column
            groups = pd.Series([cell or None for cell in other], dtype="string").ffill().fillna("")
            names = [
                f"{group} {name}".strip() if repeated[name] > 1 else name
                for group, name in zip(groups, names, strict=True)
            ]
    found.set_aside("rows above the readings", [row_in_words(row) for row in above.values()])
    return names, start


def _padded(row: Sequence[object], width: int) -> list[str]:
    return [*map(text, row), *[""] * (width - len(row))]


def _likeness_to_names(row: list[str], used: list[int]) -> tuple[bool, bool, int]:
    names = {row[at] for at in used if not _UNIT.fullmatch(row[at])}
    names_the_time = any(key(name) in (*TIME_NAMES, *STEP_NAMES) for name in names)
    mostly_filled = 2 * sum(bool(row[at]) for at in used) > len(used)
    return mostly_filled, names_the_time, len(names)


def _first_reading(top: Sequence[Sequence[object]], filled: list[int]) -> int:
    """The first of three rows running that look like those further down."""
    width = max(map(len, top))
    rows = [[*top[at], *[""] * (width - len(top[at]))] for at in filled]
    rows = [row[:_JUDGED_COLUMNS] + row[_JUDGED_COLUMNS:][-1:] for row in rows]
    usual = [commonest_kind(cells) for cells in zip(*rows[len(rows) // 2 :][-30:], strict=True)]
    fits = cache(lambda at: at >= len(rows) or _is_reading(rows[at], usual))
    first = next(filter(fits, range(len(rows))), None)
    if first is None:
        raise WhmError(
            f"No rows of numbers were found. The first row is {row_in_words(rows[0])[:200]!r}. "
            "If it was split wrongly, set sep or encoding."
        )
    first = next((at for at in range(len(rows)) if all(map(fits, range(at, at + 3)))), first)
    if first + 1 < len(rows) and _numbers_its_columns(rows[first], rows[first + 1]):
        first += 1
    return filled[first]


def _is_reading(row: list[object], usual: list[str]) -> bool:
    pairs = set(zip(usual, map(kind_of_cell, row), strict=True))
    if "date" in usual:
        return ("date", "date") in pairs
    return ("number", "number") in pairs and not pairs & {("number", "text"), ("number", "date")}


def _numbers_its_columns(row: list[object], following: list[object]) -> bool:
    """Whether the names are years running, or the 0, 1, 2 that pandas writes."""
    cells = [text(cell) for cell in row[:_JUDGED_COLUMNS] if kind_of_cell(cell) != "text"]
    cells = list(filter(None, cells))
    if not all(cell.isdecimal() for cell in cells):
        return False
    first = int(cells[0])
    if list(map(int, cells)) != list(range(first, first + len(cells))):
        return False
    if len(cells) > 2:
        return first == 0 or 1800 < first < 2100
    return first == 0 and isinstance(following[-1], str) and "." in following[-1]
