"""What a cell or a column holds, and what a column's name says."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

MISSING = frozenset(
    {"", "-", "--", "–", "—", ".", "..", "...", "?", "na", "n/a", "n.a.", "nan", "nat", "null"}
    | {"none", "<na>", r"\n", "missing", "inf", "-inf", "+inf", "infinity", "-infinity", "∞"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
FLAGS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
FORMULA = r"\s*[=+\-@＝＋－＠]|[\t\r]"  # how text begins that a spreadsheet would run
CURRENCY = r"(?:us|r|a|c)?\$|[€£¥₹₩₽]|usd|eur|gbp|chf|jpy"
_MONTHS_IN_FULL = (  # in English, German, French, Spanish, Italian, Dutch and Portuguese
    "january jänner janvier enero gennaio januari janeiro",
    "february février fevrier febrero febbraio februari fevereiro",
    "march märz mrz mars marzo maart mrt março",
    "april avril abril aprile",
    "may mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
)
MONTHS = {  # by each name, and each of its abbreviations
    name[:length]: number
    for number, names in enumerate(_MONTHS_IN_FULL, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
}
_MONTH = rf"(?:{'|'.join(MONTHS)})\.?"
_DATE = re.compile(
    r"(?:[a-z]{2,9}\.?,? )?(?:\d{1,4}[-/.年] ?\d\d?[-/.月] ?\d{1,4}(?![\d.,]\d)"
    rf"|\d{{1,4}}(?:st|nd|rd|th)?[-/. ]*{_MONTH}[-/, ]*\d|{_MONTH}[-/ ]*'?\d\d?(?:\d\d)?(?!\d))"
    r"|[12]\d{3}(?:[-/年]|[- ]?[mqw])\d\d?月?$|\d\d?[-/][12]\d{3}$|q[1-4][-/ ]?\d{4}$|\d{8}[t ]\d"
    rf"|[12]\d{{3}}[-/ ]*{_MONTH}$"
)
_NUMBER = re.compile(
    rf"(?:[-+−(\s]|{CURRENCY})*[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?[^\d:]{{0,10}}[23]?"
)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?")
_DOTTED_TIME = re.compile(r"[0-2]\d\.[0-5]\d\.00")
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff]")
TOTAL = re.compile(
    r"\b((sub|grand)?tota+l[se]?|sum|summe|somme|gesamt\w*|average|mean)\b|合计|合計|итого", re.I
)

ID_NAME = re.compile(
    r"(.*[\W_])?(id|code|key|name|nbr)|(series|ticker|symbol|store|shop|item|sku|product|station"
    r"|sensor|meter|device|site|region|country|city|zone|dept|variable)[\W_]?(id|no|number)?",
    re.I,
)
DATE_NAMES = ("date", "datetime", "datum", "fecha", "data")
TIME_NAMES = ("ds", *DATE_NAMES[:-1], "timestamp", "time", "zeit", "period")
STEP_NAMES = ("step", "timestep", "timeidx", "t", "year", "quarter", "month", "week", "day", "hour")


def text(cell: object) -> str:
    """A cell as its user sees it."""
    if not isinstance(cell, str):
        if isinstance(cell, float | np.floating) and float(cell).is_integer():
            return str(int(cell))
        return "" if pd.isna(cell) is True else str(cell)
    tidy = " ".join(_CONTROL.sub("", unicodedata.normalize("NFC", cell)).split())
    return tidy[1:-1] if len(tidy) > 1 and tidy[0] == tidy[-1] == '"' else tidy


def texts(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return texts(column.cat.categories.to_series()).take(pa.array(codes, mask=codes < 0))
    if column.dtype == object or not pd.api.types.is_string_dtype(column.dtype):
        return pa.array([text(cell) or None for cell in column], pa.string())
    cells = pa.array(column)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


@lru_cache(maxsize=1 << 16)
def key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def kind_of_cell(cell: object) -> str:
    """One of blank, flag, time (of day), date, number and text."""
    word = unicodedata.normalize("NFKC", text(cell)[:80]).lower()
    if word in MISSING:
        return "blank"
    if word in FLAGS:
        return "flag"
    if _TIME_OF_DAY.fullmatch(word):
        return "time"
    if _DATE.match(word):
        return "date"
    return "number" if _NUMBER.fullmatch(word) else "text"


def commonest_kind(cells: Iterable[object]) -> str:
    kinds = Counter(map(kind_of_cell, cells))
    del kinds["blank"]
    return max(sorted(kinds), key=kinds.__getitem__, default="blank")


def kind_of_column(column: pd.Series, na_values: tuple[str, ...]) -> str:
    by_type = {"M": "date", "b": "flag"} | dict.fromkeys("iufm", "number")
    if column.dtype.kind in by_type:
        if pd.isna(column.array[0]) and column.isna().all():
            return "blank"
        return by_type[column.dtype.kind]
    sample = column.array[:: len(column) // 23 + 1].tolist()
    kind = commonest_kind(cell for cell in sample if text(cell) not in na_values)
    if key(str(column.name)) in ("time", "zeit") and _DOTTED_TIME.fullmatch(text(sample[0])):
        return "time"
    if kind == "blank":
        kind = commonest_kind(cell for cell in column.unique()[:99] if text(cell) not in na_values)
    return kind


def row_in_words(cells: Iterable[object]) -> str:
    return ", ".join(filter(None, map(text, cells)))


def natural(name: str) -> tuple[list[str], str]:
    """Sorts store_2 before store_10."""
    return [
        piece.zfill(30) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)
    ], name
