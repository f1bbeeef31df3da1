"""Numbers as people write them: either decimal mark, thousands, currencies and units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whm_core.errors import WhmError
from whm_tools.reading.cells import CURRENCY, FLAGS, MISSING, text, texts
from whm_tools.reading.options import Findings, listed
from whm_tools.reading.options import ReadOptions

_OTHER = {".": ",", ",": "."}
_PARTS = (
    rf"^(?P<before>(?:[-+( ]|{CURRENCY})*)(?P<digits>[.,]?\d(?:[.,]?\d|[ '’]\d{{3}})*\.?"
    r"(?:e[-+]?\d+)?) ?(?P<unit>[^-()\d ][^-()\d]*[23]?)?(?P<after>[-)]?)$"
)


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray  # NaN where blank, infinite or unreadable
    unreadable: np.ndarray  # positions


@dataclass(frozen=True)
class _Digits:
    """A column's text with its signs and unit taken off, and its decimal mark still open."""

    digits: pa.Array
    base: np.ndarray | None  # the values that needed no digits read
    sign: np.ndarray | float = 1.0
    unit: str = ""
    plain: np.ndarray | None = None  # the values, if the mark is a point


def read_numbers(
    table: pd.DataFrame, options: ReadOptions, assumed: str | None, found: Findings
) -> dict[str, Numbers]:
    """A column's own cells settle its decimal mark, or else those of the other columns do."""
    written = {
        name: _digits(column, options.na_values)
        for name, column in table.items()
        if column.dtype.kind not in "iufb"
    }
    marks = {name: options.decimal or _shown_mark(one.digits) for name, one in written.items()}
    shown = set(filter(None, marks.values()))
    stand_ins = pd.to_numeric(pd.Series(options.na_values, dtype=object), errors="coerce").dropna()
    read = {}
    for name, column in table.items():
        if name in written:
            mark = marks[name] or (min(shown) if len(shown) == 1 else assumed)
            read[name] = _converted(written[name], mark or _only_mark(name, written[name].digits))
        else:
            read[name] = Numbers(floats_of(column), np.empty(0, int))
        absent = np.isinf(read[name].values)
        for stand_in in stand_ins:
            absent |= np.isclose(read[name].values, stand_in, rtol=1e-7, atol=0)  # as in float32
        if absent.any():
            read[name] = Numbers(np.where(absent, np.nan, read[name].values), read[name].unreadable)
    if units := [f"{name} in {one.unit}" for name, one in written.items() if one.unit]:
        found.notes.append(f"Read the numbers without their units: {listed(units)}.")
    return read


def why_unreadable(column: pd.Series, at: int) -> str:
    return (
        f"row {column.index[at]} of column {column.name!r} holds {text(column.iloc[at])[:40]!r}, "
        "which is not a number like the rest. Correct it, list it in na_values, or set decimal"
    )


def floats_of(column: pd.Series) -> np.ndarray:
    if column.dtype == float:
        return column.to_numpy()
    return column.to_numpy(float, na_value=np.nan)


def _cast_to_floats(cells: pa.Array) -> np.ndarray | None:
    try:
        cells[:100].cast(pa.float64())  # a cast that fails is slow, so let it fail early
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _digits(column: pd.Series, na_values: tuple[str, ...]) -> _Digits:
    base = None
    if column.dtype == object:  # a workbook's true numbers have no spelling to doubt
        written = np.array([isinstance(cell, str) for cell in column])
        base = np.full(len(column), np.nan)
        base[~written] = pd.to_numeric(column[~written], errors="coerce").astype(float)
        column = column.where(np.isnan(base), None)
    cells = texts(column)
    if (plain := _cast_to_floats(cells)) is not None:
        return _Digits(cells, base, plain=plain)

    # Only the cells that are more than digits and marks take the slow road.
    odd = pc.invert(pc.match_substring_regex(cells, r"^-?\d[\d.,]*$")).fill_null(False)
    odd = pc.or_(odd, pc.is_in(cells, pa.array(na_values, cells.type)))
    words = pc.utf8_lower(pc.utf8_trim(pc.utf8_normalize(cells.filter(odd), "NFKC"), ' \t"\0\x1a'))
    absent = pa.array([*MISSING, *(value.lower() for value in na_values)], words.type)
    words = pc.if_else(pc.is_in(words, absent), None, words)
    for word, number in FLAGS.items():
        words = pc.if_else(pc.equal(words, word), f"{number:.0f}", words)
    parts = pc.extract_regex(pc.replace_substring_regex(words, "[−–]", "-"), _PARTS)
    before, digits, unit, after = (pc.struct_field(parts, at) for at in range(4))

    money = pc.replace_substring_regex(before, "[-+( ]", "")
    units = pd.Series(
        pc.binary_join_element_wise(money, unit, pa.scalar("", unit.type)).to_pandas()
    )
    usual = next(iter(units[units != ""].mode()), "")
    everywhere = 2 * (units == usual).sum() > len(cells) - cells.null_count - words.null_count
    if not everywhere and not pc.match_substring_regex(usual, f"^({CURRENCY})$").as_py():
        usual = ""  # such as the k of 5k among plain numbers
    bare = pc.equal(pc.binary_length(unit), 0) if usual in ("k", "m", "b", "bn") else False
    agreed = pc.and_not(pa.array(units.isin(["", usual])), bare).fill_null(False)
    digits = pc.if_else(agreed, pc.replace_substring_regex(digits, "[ '’]", ""), words)

    negative = pc.or_(pc.match_substring_regex(before, "[-(]"), pc.equal(after, "-"))
    sign = np.ones(len(cells))
    sign[np.asarray(odd)] = np.where(negative.fill_null(False), -1, 1)
    return _Digits(pc.replace_with_mask(cells, odd, digits), base, sign, usual)


def _fits(digits: pa.Array, mark: str) -> pa.Array:
    point, group = f"[{mark}]", f"[{_OTHER[mark]}]"
    grouped = rf"[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}({point}\d*)?"
    plain = rf"(\d+({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"
    return pc.match_substring_regex(digits, rf"^[-+]?({plain}|{grouped})$")


def _marked(digits: pa.Array) -> pa.Array:
    return digits.filter(pc.invert(pc.ascii_is_decimal(digits)))


def _shown_mark(digits: pa.Array) -> str | None:
    """The mark that more cells need, as 1.5 needs a point and 1.234 does not."""
    for whole in (False, True):
        cells = _marked(digits if whole else digits[:200])
        if len(cells):
            points, commas = (_fits(cells, mark).true_count for mark in ".,")
            if points != commas:
                return "." if points > commas else ","
    return None


def _only_mark(name: str, digits: pa.Array) -> str:
    """For a column whose every mark is followed by three digits."""
    doubtful = digits.filter(pc.match_substring_regex(digits, r"^[-+]?\d+[.,]\d{3}$"))
    if not len(doubtful):
        return "."
    example = doubtful[0].as_py()
    # A writer of decimals that shortens 987.000 to 987 would shorten 1.230 too.
    if len(_marked(digits)) < len(digits.drop_null()) and pc.ends_with(doubtful, "0").true_count:
        return _OTHER[example[-4]]
    raise WhmError(
        f"In column {name!r}, {example} could have decimals or thousands. Set decimal to "
        f"{example[-4]!r} for decimals, or to {_OTHER[example[-4]]!r} for thousands."
    )


def _converted(column: _Digits, mark: str) -> Numbers:
    values, unreadable = column.plain, np.empty(0, int)
    if values is None or mark == ",":
        fits = _fits(column.digits, mark)
        unreadable = np.flatnonzero(pc.invert(fits).fill_null(False))
        digits = pc.replace_substring(pc.if_else(fits, column.digits, None), _OTHER[mark], "")
        digits = pc.replace_substring(digits, ",", ".") if mark == "," else digits
        values = column.sign * digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if column.base is not None:
        values = np.where(np.isnan(values), column.base, values)
    return Numbers(values, unreadable)


def numbers_in(column: pd.Series) -> np.ndarray:
    """Plain numbers that 64 bits can count to, and NaN for anything else."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy()
    if column.dtype.kind in "iuf":
        numbers = floats_of(column)
    else:
        cells = pc.replace_substring(pc.utf8_trim_whitespace(texts(column)), ",", ".")
        plain = pc.match_substring_regex(cells, r"^-?\d+(\.\d*)?([eE][-+]?\d+)?$")
        numbers = pc.if_else(plain, cells, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.abs(numbers) < 4e18, numbers, np.nan)
