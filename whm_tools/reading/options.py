"""The options of reading, declared once. Nothing heavy is imported, so a command can list them."""

import re
from dataclasses import dataclass, field, fields
from typing import Any

from whm_core.errors import WhmError, check_choice

DUPLICATES = ("first", "last", "mean", "sum")
MAX_BYTES = 2_000_000_000
MAX_WORKBOOK_BYTES = 200_000_000
MAX_CELLS = 300_000_000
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
    timezone: str | None = _option("the time zone of the times, such as Europe/London")

    def __post_init__(self) -> None:
        for name in ("covariates", "na_values", "real_values"):
            given = getattr(self, name)
            many = (
                [] if given is None else [given] if isinstance(given, str | int | float) else given
            )
            object.__setattr__(self, name, tuple(dict.fromkeys(map(str, many))))
        for name in ("id_col", "time_col", "target_col", "sheet", "freq", "timezone"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(getattr(given, "freqstr", given)))
        for value in self.real_values:
            if not re.fullmatch(r"[-+]?\d+(\.\d*)?", value):
                raise WhmError(f"real_values must be numbers, as -999.9, and not {value!r}.")
        if self.dayfirst not in (None, True, False):
            raise WhmError(f"dayfirst must be true or false, and not {self.dayfirst!r}.")
        if self.duplicates is not None:
            check_choice("rule for duplicates", self.duplicates, DUPLICATES)
        if self.decimal not in (None, ".", ","):
            raise WhmError(f"decimal must be '.' or ',', and not {self.decimal!r}.")
        if self.sep in ("tab", r"\t"):
            object.__setattr__(self, "sep", "\t")
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise WhmError(f"sep must be one character, or 'tab', and not {self.sep!r}.")

    @classmethod
    def of(cls, **options: Any) -> "ReadOptions":
        """The options, with a clear error for a misspelt name."""
        for name in options:
            check_choice("option", name, HELP)
        return cls(**options)


HELP = {option.name: option.metadata["help"] for option in fields(ReadOptions)}
