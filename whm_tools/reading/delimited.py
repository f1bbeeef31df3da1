"""Text files of delimited cells."""

import csv
import io
import re
from collections.abc import Callable
from itertools import islice
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from whm_core.errors import WhmError
from whm_tools.reading.cells import ID_NAME, key
from whm_tools.reading.options import Findings, check_limit
from whm_tools.reading.footer import without_footer
from whm_tools.reading.header import TOP_ROWS, find_header
from whm_tools.reading.options import MAX_SERIES, ReadOptions

_SEPARATORS = "\t;,| "  # the likeliest first, where several fit: decimal commas are regular too
_PLAIN_BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]
_PLAIN_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
_DECIMAL_COMMA = re.compile(r"-?[\d.]*\d(,\d+)?")


def read_delimited(
    data: np.ndarray, options: ReadOptions, found: Findings
) -> tuple[pd.DataFrame, str | None]:
    """The cells by their row in the file, and the decimal mark if the file implies one."""
    if options.encoding or data.max(initial=0) > 127:
        data = np.frombuffer(as_utf8(data.tobytes(), options.encoding, found), np.uint8)
    head = data[:2000].tobytes()
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > 3 or head[:40].count(0) > 9:
        raise WhmError("The file is not text. Check the ending of its name, or set encoding.")
    sep = options.sep or _separator(data)
    if sep == " ":
        data = np.frombuffer(re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", data.tobytes()), np.uint8)
    reader = csv.reader(_lines(data), delimiter=sep, skipinitialspace=True)
    top, line_after = [], [0]
    for row in islice(reader, TOP_ROWS):
        check_limit(len(row), MAX_SERIES, "columns")
        top.append(row)
        line_after.append(reader.line_num)
    if not any(cell.strip() for row in top for cell in row):
        raise WhmError("The file is empty.")
    names, start = find_header(top, found)
    offset = sum(len(line.encode()) for line in islice(_lines(data), line_after[start]))
    body, pieces = pa.py_buffer(data)[offset:], range(offset, len(data), 1 << 18)
    quoted = any(b'"' in data[at : at + pieces.step].tobytes() for at in pieces)
    mark = options.decimal or _evident_mark(top[start:], sep)
    types = _plain_types(names, top[start:], mark, options.id_col)
    if (dated := _time_column(names, types, options)) is not None:
        body = without_footer(body, sep, dated, found)
    try:
        table = _parse(body, sep, quoted, types, mark or ".")
    except pa.ArrowInvalid:  # not so plain further down
        table = _parse_uneven(body, sep, quoted, len(top[start]), len(names))
    if quoted:
        _check_quotes(table, sep, start)
    frame = table.to_pandas(types_mapper={pa.string(): pd.ArrowDtype(pa.string())}.get)
    frame.columns, frame.index = names, frame.index + start + 1
    return frame, mark or ("." if sep in ", " else None)


def _evident_mark(rows: list[list[str]], sep: str) -> str | None:
    """The decimal mark, if the top rows leave no doubt of it."""
    cells = "\n".join(map("\n".join, rows[: 30_000 // len(rows[0]) + 1]))
    point, comma = (re.search(rf"(?m)^-?\d+[{mark}](\d\d?|\d{{4,}})$", cells) for mark in ".,")
    if not re.search(r"\d,\d", cells):
        return "." if point or sep in ", " else None
    return "," if comma and not point else None


def _plain_types(
    names: list[str], rows: list[list[str]], mark: str | None, id_col: str | None
) -> list[pa.DataType]:
    """Columns that can mean only one thing are converted as they are parsed, which is faster."""
    number = re.compile(rf"(-?(0|[1-9]\d*)([{mark}]\d+)?([eE][-+]\d+)?)?")
    full = [row for row in rows[:: len(rows) // 5 + 1] if len(row) == len(names)]
    types = [pa.string()] * len(names)
    for at, sample in enumerate(zip(*full, strict=True)):
        is_id = ID_NAME.fullmatch(names[at]) or key(names[at]) in ("uniqueid", key(id_col or "id"))
        if mark and not is_id and all(map(number.fullmatch, sample)):
            types[at] = pa.float64()
        elif not is_id and all(map(_PLAIN_TIME.fullmatch, sample)):
            types[at] = pa.timestamp("us")
        elif is_id or sample[0][:1].isalpha():
            types[at] = pa.dictionary(pa.int32(), pa.string())
    return types


def _time_column(names: list[str], types: list[pa.DataType], options: ReadOptions) -> int | None:
    """The first of plain dates, unless the times are named as being in another."""
    dated = next((at for at, kind in enumerate(types) if pa.types.is_timestamp(kind)), None)
    named = [at for at, name in enumerate(names) if key(name) == key(options.time_col or "ds")]
    return dated if named in ([], [dated]) else None


def as_utf8(raw: bytes, encoding: str | None, found: Findings) -> bytes:
    # In a fixed order, since statistical guesses go wrong on tables, which hold so few words.
    usual = ["utf-8", "cp1252", "latin-1"]
    decoded = UnicodeDammit(raw, [encoding] if encoding else [], user_encodings=usual)
    content, used = decoded.unicode_markup or "", decoded.original_encoding or ""
    if encoding and used != encoding.lower():
        raise WhmError(f"The file is not text in {encoding}. Correct encoding, or leave it out.")
    if used == "utf-8":
        return raw.removeprefix("\ufeff".encode())
    if not encoding and not used.startswith("utf"):
        found.notes.append(f"Read the text as {used}. If names look wrong, set encoding.")
    return content.removeprefix("\ufeff").encode()


def _lines(data: np.ndarray) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.BufferReader(data), encoding="utf-8", newline="")


def _separator(data: np.ndarray) -> str:
    """Sniffed from rows that are clear of titles and footers, without their quoted cells."""
    lines = [line.strip("\r\n ") for line in islice(_lines(data), TOP_ROWS) if line.strip()]
    if lines and "," not in lines[0] and all(map(_DECIMAL_COMMA.fullmatch, lines[1:])):
        return ";" if "," in "".join(lines) else ","  # one column
    middle = lines[len(lines) // 2 :][: len(lines) // 30 + 2]
    middle = [re.sub(r'"[^"]*"', "x", line) for line in middle]
    shapes = [tuple(map(line.count, _SEPARATORS[:-1])) for line in middle]  # rows may end early
    sample = "\n".join(
        line for line, shape in zip(middle, shapes, strict=True) if shape == mode(shapes)
    )
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(re.sub(" +", " ", sample.replace("'", "")), _SEPARATORS).delimiter
    except csv.Error:  # one column
        return ","


def _parse(
    data: pa.Buffer,
    sep: str,
    quoted: bool,
    types: list[pa.DataType],
    mark: str,
    on_uneven: Callable[[pyarrow.csv.InvalidRow], str] | None = None,
) -> pa.Table:
    columns = {str(at): kind for at, kind in enumerate(types)}
    return pyarrow.csv.read_csv(
        data,
        pyarrow.csv.ReadOptions(
            column_names=list(columns),
            use_threads=on_uneven is None,  # threads do not know their rows' numbers
            block_size=max(1 << 21, len(types) << 13),
        ),
        pyarrow.csv.ParseOptions(
            delimiter=sep,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=on_uneven,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=columns,
            null_values=[""] if on_uneven else _PLAIN_BLANKS,
            strings_can_be_null=on_uneven is not None,
            decimal_point=mark,
        ),
    )


def _parse_uneven(data: pa.Buffer, sep: str, quoted: bool, usual: int, width: int) -> pa.Table:
    """As text. Rows with more or fewer cells than usual are padded, and keep their place."""
    uneven: dict[int, str] = {}

    def keep(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    table, names = (
        _parse(data, sep, quoted, [pa.string()] * usual, ".", keep),
        list(map(str, range(width))),
    )
    for name in names[usual:]:
        table = table.append_column(name, pa.nulls(len(table), pa.string()))
    if not uneven:
        return table
    rows = [
        next(csv.reader([row], delimiter=sep, skipinitialspace=True)) for row in uneven.values()
    ]
    for row, line in zip(rows, uneven.values(), strict=True):
        if any(row[width:]):
            raise WhmError(f"The row {line[:80]!r} has {len(row)} cells, not {width}. Check sep.")
    padded = [{name: cell or None for name, cell in zip(names, row, strict=False)} for row in rows]
    even = np.delete(np.arange(len(table) + len(rows)), list(uneven))
    table = pa.concat_tables([table, pa.Table.from_pylist(padded, table.schema)])
    return table.take(np.argsort(np.concatenate([even, list(uneven)]), kind="stable"))


def _check_quotes(table: pa.Table, sep: str, start: int) -> None:
    """A stray quotation mark swallows the rows that follow it."""
    whole_row = rf"\n([^\n]*\x{ord(sep):02x}){{{min(table.num_columns - 1, 50)}}}[^\n]*\n"
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.string())
        if (
            column.type == pa.string()
            and (pc.max(pc.binary_length(column)).as_py() or 0) > 2 * table.num_columns + 30
        ):
            at = pc.index(pc.match_substring_regex(column, whole_row), True).as_py()
            if at >= 0:
                raise WhmError(
                    f"A quotation mark in row {start + at + 1} is not closed in its row."
                )
