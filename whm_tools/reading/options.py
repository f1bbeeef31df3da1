"""What reading is told, and what it finds. Nothing heavy is imported, so a command can list it."""

import re
import zoneinfo
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any

from whm_core.errors import WhmError, check_choice, option

CHOICES: dict[str, tuple[Any, ...]] = {"duplicates": ("first", "last", "mean", "sum")}
CHOICES |= {"absent": ("zero", "gap", "closed"), "dash": ("zero", "gap"), "decimal": (".", ",")}
CHOICES |= {"week_label": ("first", "last"), "dayfirst": (True, False)}
MAX_SERIES = 200_000


def _option(text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each is needed only where the data leaves the matter open."""

    id_col: str | None = _option("the column that names the series in a long table")
    time_col: str | None = _option("the column of dates, times or step numbers")
    target_col: str | None = _option("the column to forecast")
    covariates: tuple[str, ...] = _option("columns known ahead, such as temperature or price", ())
    freq: str | None = _option("the spacing of the rows, such as 15min, h, D, B, W or MS")
    na_values: tuple[str, ...] = _option("values that stand for a missing reading, as -9999", ())
    real_values: tuple[str, ...] = _option("true readings that look like such marks, as -999", ())
    dayfirst: bool | None = _option("whether 01/02/2024 is 1 February")
    decimal: str | None = _option("the decimal mark: a point or a comma")
    sep: str | None = _option("the character between the cells of a text file")
    encoding: str | None = _option("the encoding of a text file, such as cp1252")
    sheet: str | None = _option("the sheet of a workbook")
    duplicates: str | None = _option("what to keep of a repeated time: first, last, mean or sum")
    absent: str | None = _option("what a step with no row is: zero, gap or closed")
    dash: str | None = _option("what a cell that holds only a dash is: zero or gap")
    week_label: str | None = _option("which day of its week a weekly row is dated: first or last")
    timezone: str | None = _option("the time zone of the times, such as Europe/London")

    def __post_init__(self) -> None:
        for name in ("covariates", "na_values", "real_values"):
            given = getattr(self, name)
            many = [given] if isinstance(given, str | int | float) else given
            many = () if many is None else map(str, many)
            object.__setattr__(self, name, tuple(dict.fromkeys(many)))
        for name in ("id_col", "time_col", "target_col", "sheet", "freq", "timezone"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(getattr(given, "freqstr", given)))
        if odd := [one for one in self.real_values if not re.fullmatch(r"[-+]?\d+(\.\d*)?", one)]:
            raise WhmError(f"{option('real_values')} must be numbers, and not {listed(odd)}.")
        if self.timezone and self.timezone not in (zones := zoneinfo.available_timezones()):
            near = get_close_matches(self.timezone, zones, 1, 0)[0]
            raise WhmError(f"There is no time zone {self.timezone!r}. The nearest is {near!r}.")
        for name, known in CHOICES.items():
            if (given := getattr(self, name)) not in (None, *known):
                raise WhmError(f"{option(name)} must be one of {listed(known)}, and not {given!r}.")
        if self.sep in ("tab", r"\t"):
            object.__setattr__(self, "sep", "\t")
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise WhmError(f"{option('sep')} must be one character, or 'tab', not {self.sep!r}.")

    @classmethod
    def of(cls, **options: Any) -> "ReadOptions":
        """The options, with a clear error for a misspelt name."""
        for name in options:
            check_choice("option", name, HELP)
        return cls(**options)


HELP = {one.name: one.metadata["help"] for one in fields(ReadOptions)}


@dataclass
class Conventions:
    """How a table was written. A few later rows are too few to tell it from, so it is kept."""

    ids: list[str] = field(default_factory=list)  # the columns of each role
    times: list[str] = field(default_factory=list)
    readings: list[str] = field(default_factory=list)
    words: dict[str, list[str]] = field(default_factory=dict)  # such covariates' levels, by code
    decimal: str | None = None
    order: str | None = None  # of a date's numbers: dmy, mdy or ymd
    weeks: int | None = None  # the rule by which they are numbered
    periods: int | None = None  # in a fiscal year
    dash: str | None = None
    counted: bool = False  # the rows had no times, and were numbered from 0
    binned: bool = False  # their times were gathered into periods
    absent: str | None = None  # "zero", for a log that was summed
    cutoff: int | None = None  # the tick at which the rows were cut, to which absent zeros run
    week_label: str | None = None  # "either", if the signs disagree
    percents: dict[str, float] = field(default_factory=dict)  # each such column's typical size


@dataclass
class Findings:
    """What reading learns, and what it sets aside."""

    conventions: Conventions = field(default_factory=Conventions)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by the series' name

    def tell(self, note: str, items: Collection[object]) -> None:
        """Make a note, with the items in place of its braces, if there are any."""
        if len(items):
            self.notes.append(note.replace("{}", listed(items)))

    def set_aside(self, what: str, items: Collection[object]) -> None:
        self.tell(f"Set aside {what}: {{}}.", items)

    def nothing_left(self) -> WhmError:
        return WhmError(f"No series can be used. {by_name(self.skipped)}")


def listed(items: Iterable[object], most: int = 12) -> str:
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(repr(text[:60]) for text in texts[:most]) + rest


def by_name(reasons: Mapping[str, str], most: int = 5) -> str:
    """The first few, as sentences."""
    named = [f"{name!r}: {reason.rstrip('.')}." for name, reason in reasons.items()]
    more = f" And {len(named) - most:,} more." if len(named) > most else ""
    return " ".join(named[:most]) + more


def any_of(*names: str) -> str:
    """Options that a message offers, as their user writes them."""
    *others, last = map(option, names)
    return f"{', '.join(others)} or {last}" if others else last


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise WhmError(f"The limit is {limit:,} {what}, and this is more. Split the data.")
