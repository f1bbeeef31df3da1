"""Cutting notes and totals off the end of a dated file, so that the rest can be parsed by type."""

import csv

import pyarrow as pa

from whm_tools.reading.cells import kind_of_cell, row_in_words
from whm_tools.reading.options import Findings

_LONGEST = 1 << 16  # bytes; a longer footer is found later, with the other rows that have no time


def without_footer(body: pa.Buffer, sep: str, time_column: int, found: Findings) -> pa.Buffer:
    lines = body[-_LONGEST:].to_pybytes().splitlines(keepends=True)[1:]  # the first may be a part
    end, aside = len(body), list[str]()
    for line in reversed(lines):
        cells = next(csv.reader([line.decode()], delimiter=sep, skipinitialspace=True))
        stamp = row_in_words(cells[time_column : time_column + 1])
        dated = stamp[:1].isdecimal() or "date" in map(kind_of_cell, cells)
        if dated or line.count(b'"') % 2:  # it may end a cell of several lines
            break
        end -= len(line)
        aside[:0] = filter(None, [row_in_words(cells)])
    found.set_aside("rows with no time", aside)
    return body[:end]
