"""What a cell holds, what a column's name says, and numbers as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whm_core.errors import WhmError, option
from whm_tools.reading.calendars import absent_are_zeros
from whm_tools.reading.options import Findings, ReadOptions

Columns = dict[str, np.ndarray]
Kinds = dict[str, str]  # by column, as `kind_of_column` gives them
_CURRENCY = r"(?:us|r|a|c)?\$|[€£¥₹₩₽]|usd|eur|gbp|chf|jpy"
_SIGNS = rf"(?:[-+−( ]|{_CURRENCY})*"
_DASH = rf"(?:{_CURRENCY})? *[-–—] *(?:{_CURRENCY})?"
_MISSING = re.compile(
    rf"^(?:{_DASH}|--|\.*|\?|n/?a|n\.a\.|na[nt]|null|none|<na>|\\n|missing|[-+]?inf(?:inity)?|∞"
    r"|#(?:n/?a|nv|div/0!|value!|ref!|num!|name\?|null!)|: ?[a-z]{0,3}|:? ?[\[(][a-z]{1,2}[\])])$"
)
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_FOOTNOTE = r" [bcdefinprsuz]{1,3}| ?(?:[\[(][a-z]{1,2}[\])]|[*†]+)|[epr]"  # a statistics office's
_MONTHS_IN_FULL = (  # in English, German, French, Spanish, Italian, Dutch and Portuguese
    "january jänner janvier enero gennaio januari janeiro, february février fevrier febrero "
    "febbraio februari fevereiro, march märz mrz mars marzo maart mrt março, april avril abril "
    "aprile, may mayo maggio mei maio, june juni juin junio giugno junho, july juli juillet julio "
    "luglio julho, august août aout agosto augustus, september septembre septiembre settembre "
    "setembro, october oktober octobre octubre ottobre outubro, november novembre noviembre "
    "novembro, december dezember décembre decembre diciembre dicembre dezembro"
)
MONTHS = {  # by each name, and each of its abbreviations
    name[:length]: number
    for number, names in enumerate(_MONTHS_IN_FULL.split(","), 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
}
_MONTH = rf"(?:{'|'.join(MONTHS)})\.?"
_KINDS = {
    "blank": _MISSING,
    "flag": re.compile("|".join(_FLAGS)),
    "time": re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"),
    "date": re.compile(
        r"(?:[a-z]{2,9}\.?,? )?(?:\d{1,4}[-/.年] ?\d\d?[-/.月] ?\d{1,4}(?![\d.,]\d)"
        rf"|\d{{1,4}}(?:st|nd|rd|th| de)?[-/. ]*{_MONTH}(?: de)?[-/, ]*\d"
        rf"|{_MONTH}[-/ ]*'?\d\d?(?:\d\d)?(?!\d)).*|[12]\d{{3}}[-/ ]*{_MONTH}"
        r"|[12]\d{3}(?:[-/年]|[- ]?[mqwhs])\d\d?月?|\d\d?[-/][12]\d{3}|\d{8}[t ]\d.*"
        r"|(?:[qh][1-4]|[1-4]q)[-/ ']*\d\d(?:\d\d)?(?<!^q\d\d\d)(?<!^h\d\d\d)|\d\dq[1-4]"
    ),
    "number": re.compile(rf"{_SIGNS}[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?[^\d:]{{0,10}}(?:[ms][23])?"),
}
_PARTS = (
    rf"^(?P<before>{_SIGNS})(?P<digits>[.,]?\d(?:[.,]?\d|[ '’]\d{{3}})*\.?"
    rf"(?:e[-+]?\d+)?)(?: ?(?P<money>{_CURRENCY})|(?P<note>{_FOOTNOTE})"
    r"| ?(?P<unit>[^-()\d ][^-()\d]*[23]?))?(?P<after>[-)]?)$"
)
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff]")
_DTYPES = {"M": "date", "b": "flag"} | dict.fromkeys("iufm", "number")
_OTHER = {".": ",", ",": "."}
_TOTALS = r"(sub|grand)?tota+l[se]?|sum|summe|somme|gesamt\w*|average|mean"
TOTAL = re.compile(rf"\b({_TOTALS})\b|合计|合計|итого", re.I)
ID_NAME = re.compile(
    r"(?i)(.*[\W_])?(id|code|key|name|nbr)|(series|ticker|symbol|store|shop|item|sku|product|station"
    r"|sensor|meter|device|site|region|country|city|zone|dept|variable)[\W_]?(id|no|number)?"
)
FORMULA = r"\s*[=+\-@＝＋－＠]|[\t\r]"  # how text begins that a spreadsheet would run
UNNAMED = re.compile(r"column \d+|Unnamed: \d+(\.\d+)?")
TIME_NAMES = ("ds", "date", "datetime", "datum", "fecha", "timestamp", "time", "zeit", "period")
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
    if not isinstance(column.dtype, pd.StringDtype | pd.ArrowDtype):
        codes, distinct = pd.factorize(column)
        spelt = [cell if isinstance(cell, str) else text(cell) for cell in distinct]
        return pa.array(spelt, pa.string()).take(pa.array(codes, mask=codes < 0))
    words = pa.array(column.array).cast(pa.string())
    return words.combine_chunks() if isinstance(words, pa.ChunkedArray) else words


def in_words(cells: Iterable[object]) -> str:
    return ", ".join(filter(None, map(text, cells)))


@lru_cache(maxsize=1 << 16)
def key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def natural(name: str) -> tuple[list[str], str]:
    """Sorts store_2 before store_10."""
    pieces = re.split(r"(\d+)", name)
    return [piece.zfill(30) if piece.isdecimal() else piece for piece in pieces], name


def kind_of_cell(cell: object) -> str:
    """One of blank, flag, time (of day), date, number and text."""
    word = unicodedata.normalize("NFKC", text(cell)[:80]).lower()
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(word)), "text")


def commonest_kind(cells: Iterable[object]) -> str:
    kinds = Counter(kind for kind in map(kind_of_cell, cells) if kind != "blank")
    return max(sorted(kinds), key=kinds.__getitem__, default="blank")


def kind_of_column(column: pd.Series, na_values: tuple[str, ...] = ()) -> str:
    if kind := _DTYPES.get(column.dtype.kind):
        return "blank" if pd.isna(column.array[0]) and column.isna().all() else kind
    sample = column.array[:: len(column) // 23 + 1].tolist()
    if re.fullmatch(r"(time|zeit) (\d\d\.){2}00", f"{key(str(column.name))} {text(sample[0])}"):
        return "time"
    kind = commonest_kind(cell for cell in sample if text(cell) not in na_values)
    if kind == "number" and all(re.match(r"(19|20)\d\d\W?[^\W\d]", text(c)) for c in sample):
        units = {text(cell)[4:] for cell in column.array[:8]}  # 2024 Spring, and not 2024 kWh
        kind = "number" if len(units) == 1 else "text"
    if kind == "blank":
        kind = commonest_kind(cell for cell in column.unique()[:99] if text(cell) not in na_values)
    return kind


def numbers_in(column: pd.Series) -> np.ndarray:
    """Plain numbers that 64 bits can count to, and NaN for anything else."""
    column = column.dt.total_seconds() if column.dtype.kind == "m" else column
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(float, na_value=np.nan)
    else:
        cells = pc.replace_substring(pc.utf8_trim_whitespace(texts(column)), ",", ".")
        numbers = _floats(pc.if_else(_match(cells, r"^-?\d+(\.\d*)?([eE][-+]?\d+)?$"), cells, None))
    return np.where(np.abs(numbers) < 4e18, numbers, np.nan)


def read_numbers(
    columns: dict[str, pd.Series], options: ReadOptions, assumed: str | None, found: Findings
) -> tuple[Columns, Columns]:
    """Each column's values, which are NaN where missing, and the rows that hold no number.

    A column's own cells settle its decimal mark, or else the other columns or earlier rows do.
    """
    spelt = [name for name, column in columns.items() if column.dtype.kind not in "iufb"]
    written = {name: _Written(columns[name], options.na_values) for name in spelt}
    marks = {name: options.decimal or one.shown_mark() for name, one in written.items()}
    if len(shown := set(filter(None, marks.values()))) == 1:
        found.conventions.decimal = min(shown)
    stand_ins = numbers_in(pd.Series(options.na_values)) if options.na_values else ()
    read, unreadable = {}, {}
    for name, column in columns.items():
        percent = np.zeros(1, bool)
        if one := written.get(name):
            mark = marks[name] or found.conventions.decimal or assumed or one.only_mark(found)
            (values, unreadable[name]), percent = one.values(mark), one.percent
        else:
            values = column.to_numpy(float, na_value=np.nan)
        missing = np.isinf(values)
        for stand_in in stand_ins:
            missing |= np.isclose(values, stand_in, rtol=1e-7, atol=0)  # as in float32
        values = np.where(missing, np.nan, values) if missing.any() else values
        if one and one.dashes.any() and one.dash_is_zero(values, options.dash, found):
            values = np.where(one.dashes, 0, values)
        read[name] = _in_percent(name, values, percent, found)
    units = [f"{name} in {one.unit}" for name, one in written.items() if one.unit]
    found.tell("Read the numbers without their units: {}.", units)
    found.tell("Left out the footnote marks in {}.", [n for n in written if written[n].noted])
    return read, {name: rows for name, rows in unreadable.items() if len(rows)}


def _in_percent(name: str, values: np.ndarray, percent: np.ndarray, found: Findings) -> np.ndarray:
    """Beside 12%, here or in earlier rows, a bare 0.12 or 12 is the same."""
    sizes = found.conventions.percents
    if name not in sizes and not percent.any():
        return values
    nonzero = np.abs(values) > 0
    if (percent & nonzero).any():
        sizes[name] = float(np.median(np.abs(values[percent & nonzero])))
    bare = np.abs(values[nonzero & ~percent])
    ratio = sizes.get(name, 0) / np.median(bare) if len(bare) else 1
    if ratio < 5 or bare.max() > sizes[name] / 2:
        return values
    if ratio < 20:
        raise WhmError(f"Column {name!r} has {bare[0]:g} beside numbers in %. Write them one way.")
    found.notes.append(f"Read {bare[0]:g} in {name!r} as {100 * bare[0]:g}%, like the others.")
    return np.where(percent, values, (100 * values).round(12))


def _match(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern).fill_null(False)


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _fits(digits: pa.Array, mark: str) -> pa.Array:
    point, group = f"[{mark}]", f"[{_OTHER[mark]}]"
    grouped = rf"[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}({point}\d*)?"
    plain = rf"(\d+({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"
    return pc.match_substring_regex(digits, rf"^[-+]?({plain}|{grouped})$")


class _Written:
    """A column's text with its signs and unit taken off, and its decimal mark still open."""

    def __init__(self, column: pd.Series, na_values: tuple[str, ...]) -> None:
        self.name, self.true = column.name, np.full(len(column), np.nan)
        if column.dtype == object:  # a workbook's true numbers have no spelling to doubt
            others = np.array([not isinstance(cell, str) for cell in column])
            self.true[others] = pd.to_numeric(column[others], errors="coerce").astype(float)
            column = column.where(np.isnan(self.true), None)
        # Only the cells that are more than digits and marks take the slow road.
        cells = texts(column)
        odd = pc.invert(pc.match_substring_regex(cells, r"^-?\d[\d.,]*$")).fill_null(False)
        odd = pc.or_(odd, pc.is_in(cells, pa.array(na_values, pa.string())))
        starred = pc.replace_substring_regex(cells.filter(odd), r"(\d ?)[¹²³⁴-⁹]+[)⁾]?$", r"\1*")
        self.odd = pc.utf8_lower(pc.utf8_normalize(starred, "NFKC"))
        words = pc.utf8_trim(self.odd, ' \t"\0\x1a')
        named = pc.is_in(words, pa.array([value.lower() for value in na_values], pa.string()))
        dashes = pc.and_not(_match(words, f"^{_DASH}$"), named)
        words = pc.if_else(pc.or_(named, _match(words, _MISSING.pattern)), None, words)
        for word, number in _FLAGS.items():
            words = pc.if_else(pc.equal(words, word), number, words)
        parts = pc.extract_regex(pc.replace_substring_regex(words, "[−–]", "-"), _PARTS)
        before, digits, money, note, unit, after = (pc.struct_field(parts, at) for at in range(6))

        currency = pc.replace_substring_regex(before, "[-+( ]", "")
        units = pc.binary_join_element_wise(currency, money, unit, "")
        usual = next(iter(units.filter(pc.not_equal(units, "")).to_pandas().mode()), "")
        has_it, noted = pc.equal(units, usual).fill_null(False), _match(note, ".")
        everywhere = 2 * has_it.true_count > len(cells) - cells.null_count - words.null_count
        is_money = re.fullmatch(f"{_CURRENCY}|%", usual)
        self.unit = usual if everywhere or is_money else ""  # not the k of 5k among plain numbers
        agreed = pc.is_in(units, pa.array(["", self.unit]))
        if self.unit and not is_money:  # beside 5k a bare 5 is in doubt, and beside 5 ms so is 5 s
            agreed = has_it if usual in ("k", "m", "bn") else pc.and_not(agreed, noted)
        digits = pc.if_else(agreed, pc.replace_substring_regex(digits, "[ '’]", ""), words)
        self.digits, self.noted = pc.replace_with_mask(cells, odd, digits), noted.true_count > 0
        minus = pc.or_(_match(before, "[-(]"), _match(after, "-"))
        marked = np.zeros((3, len(cells)), bool)
        marked[:, np.asarray(odd)] = minus, dashes, pc.and_(has_it, usual == "%")
        self.minus, self.dashes, self.percent = marked

    def shown_mark(self) -> str | None:
        """The mark that more cells need, as 1.5 needs a point and 1.234 does not."""
        for cells in (self.digits[:200], self.digits):
            cells = cells.filter(pc.invert(pc.ascii_is_decimal(cells)))
            points, commas = (_fits(cells, mark).true_count for mark in ".,")
            if points != commas:
                return "." if points > commas else ","
        return None

    def only_mark(self, found: Findings) -> str:
        """For a column whose every mark is followed by three digits."""
        if not len(doubtful := self.digits.filter(_match(self.digits, r"^[-+]?\d+[.,]\d{3}$"))):
            return "."
        mark = doubtful[0].as_py()[-4]
        # A writer of decimals that shortens 987.000 to 987 would shorten 1.230 too.
        if _match(self.digits, r"^\d+$").true_count and _match(doubtful, "0$").true_count:
            found.conventions.decimal = _OTHER[mark]
            return _OTHER[mark]
        raise WhmError(
            f"In column {self.name!r}, {doubtful[0]} could have decimals or thousands. Set "
            f"{option('decimal', mark)} for decimals or {option('decimal', _OTHER[mark])} if not."
        )

    def values(self, mark: str) -> tuple[np.ndarray, np.ndarray]:
        fits = _fits(self.digits, mark)
        digits = pc.replace_substring(pc.if_else(fits, self.digits, None), _OTHER[mark], "")
        values = _floats(pc.replace_substring(digits, ",", ".") if mark == "," else digits)
        values = np.where(np.isnan(values), self.true, np.where(self.minus, -values, values))
        return values, np.flatnonzero(pc.invert(fits).fill_null(False))

    def dash_is_zero(self, values: np.ndarray, stated: str | None, found: Findings) -> bool:
        """An accounting format writes zero as a padded dash. Elsewhere a dash is mostly a gap."""
        if (rule := stated or found.conventions.dash) or (values == 0).any():
            return rule == "zero"
        money = _match(self.odd, rf"({_CURRENCY}) *[-–—] *$|^ *[-–—] *({_CURRENCY})").true_count
        zero = money or absent_are_zeros(values, self.dashes)
        if zero is None or (not zero and _match(self.odd, "^ *[-–—]  +$|^ +[-–—] +$").true_count):
            raise WhmError(
                f"Column {self.name!r} has dashes, which an accounting format writes for zero. "
                f"Set {option('dash', 'zero')}, or {option('dash', 'gap')} if they are gaps."
            )
        if zero:
            found.conventions.dash = "zero"
            found.notes.append(f"Read dashes as zeros. If they are gaps, set {option('dash')}.")
        return bool(zero)
