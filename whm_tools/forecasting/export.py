"""Tables as CSV files that are safe to open in a spreadsheet."""

import re

import pandas as pd

from whm_tools.reading.cells import FORMULA


def csv_bytes(table: pd.DataFrame) -> bytes:
    """A spreadsheet would run a name such as "=A1" as a formula, so an apostrophe goes before it.

    The byte order mark is what makes Excel read the file as UTF-8.
    """

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell

    texts = [name for name in table if table[name].dtype.kind == "O"]
    safe = table.assign(**{name: table[name].map(as_text) for name in texts})
    return safe.to_csv(index=False, float_format="%.12g", lineterminator="\r\n").encode("utf-8-sig")
