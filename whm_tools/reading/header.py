"""Finding the column names and the first reading among the top rows of a file."""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from whm_core.errors import WhmError
from whm_tools.reading.cells import (
    STEP_NAMES,
    TIME_NAMES,
    commonest_kind,
    key,
    kind_of_cell,
    row_in_words,
    text,
)
from whm_tools.reading.options import Findings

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


def _likeness_to_names(row: list[str], used: list[int]) -> tuple[bool, bool, bool, int]:
    names = {row[at] for at in used if not _UNIT.fullmatch(row[at])}
    mostly_filled = 2 * sum(bool(row[at]) for at in used) > len(used)
    all_words = "number" not in map(kind_of_cell, row[:_JUDGED_COLUMNS])
    return mostly_filled, _names_the_time(list(names)), all_words, len(names)


def _first_reading(top: Sequence[Sequence[object]], filled: list[int]) -> int:
    """The first row that looks like those further down, and is not soon followed by the names."""
    width = max(map(len, top))
    rows = [[*top[at], *[""] * (width - len(top[at]))] for at in filled]
    rows = [row[:_JUDGED_COLUMNS] + row[_JUDGED_COLUMNS:][-1:] for row in rows]
    usual = [_usual_kind(cells) for cells in zip(*rows[len(rows) // 2 :][-30:], strict=True)]
    readings = (at for at, row in enumerate(rows) if _is_reading(row, usual))
    first = next(readings, None)
    if first is None:
        raise WhmError(
            f"No rows of numbers were found. The first row is {row_in_words(rows[0])[:200]!r}. "
            "If it was split wrongly, set sep or encoding."
        )
    named = first > 0 and _is_names(rows[first - 1], usual)
    soon = range(first + 1, min(first + 12, len(rows) // 2 + 1))
    names = next((at for at in soon if _is_names(rows[at], usual)), None)
    if names and width > 1 and (not named or _names_the_time(rows[names])):
        first = next((at for at in readings if at > names), first)  # it was "Exported, 2024-01-31"
    elif first + 1 < len(rows) and _numbers_its_columns(rows[first], rows[first + 1], named):
        first += 1
    return filled[first]


def _usual_kind(cells: Sequence[object]) -> str:
    kind = commonest_kind(cells)
    return "text" if kind == "date" and 2 * sum(text(c) != "" for c in cells) < len(cells) else kind


def _names_the_time(row: Sequence[object]) -> bool:
    return any(key(text(cell)) in (*TIME_NAMES, *STEP_NAMES) for cell in row)


def _is_names(row: list[object], usual: list[str]) -> bool:
    kinds = [kind_of_cell(cell) for cell, kind in zip(row, usual, strict=True) if kind != "blank"]
    return set(kinds) == {"text"} or (_names_the_time(row) and not _is_reading(row, usual))


def _is_reading(row: list[object], usual: list[str]) -> bool:
    pairs = set(zip(usual, map(kind_of_cell, row), strict=True))
    if "date" in usual:
        return ("date", "date") in pairs
    return ("number", "number") in pairs and not pairs & {("number", "text"), ("number", "date")}


def _numbers_its_columns(row: list[object], following: list[object], named: bool) -> bool:
    """Whether the names are years running, or the 0, 1, 2 that pandas writes."""
    cells = [text(cell) for cell in row[:_JUDGED_COLUMNS] if kind_of_cell(cell) != "text"]
    cells = list(filter(None, cells))
    if not all(cell.isdecimal() for cell in cells):
        return False
    first = int(cells[0])
    if list(map(int, cells)) != list(range(first, first + len(cells))):
        return False
    if len(cells) > 2:
        return (first == 0 and not named) or 1800 < first < 2100
    return first == 0 and not named and isinstance(following[-1], str) and "." in following[-1]
