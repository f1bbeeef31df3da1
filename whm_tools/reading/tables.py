"""Any source as a table of named columns, whose index is the row that its user sees."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from whm_core.errors import WhmError, check_choice, option
from whm_tools.reading import cells
from whm_tools.reading.cells import ID_NAME, in_words, key, kind_of_cell, text
from whm_tools.reading.options import MAX_SERIES, Findings, ReadOptions, any_of, check_limit, listed

MAX_BYTES, MAX_WORKBOOK_BYTES, MAX_CELLS = 2_000_000_000, 200_000_000, 300_000_000
ROW_LABELS = "column 0"  # a frame's unnamed row numbers, which serve as times or not at all
_TOP_ROWS, _JUDGED_COLUMNS = 300, 40
_SEPARATORS = "\t;,| "  # the likeliest first, where several fit: decimal commas are regular too
_DAMAGE = (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_UNIT = r"[\[(].*[\])]|\W*|.*[°%/²³].*|[kmg]?(wh?|[gmltvas]|pa)|hpa|mbar|units?|pcs|usd|eur|gbp"
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?"
_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>.*?</(?:\w+:)?c>', re.S)


def load(source: Any, options: ReadOptions, found: Findings) -> tuple[pd.DataFrame, str | None]:
    """The table, and the decimal mark to assume where its numbers could have either."""
    if isinstance(source, str | os.PathLike):
        try:
            table, mark = _from_file(Path(source).expanduser(), options, found)
        except (*_DAMAGE, RuntimeError, pa.ArrowException, CalamineError) as error:
            raise WhmError(f"{source} cannot be read: {error}.") from None
    else:
        table, mark = _from_object(source), "."
    if table.empty:
        raise WhmError("The data has no rows.")
    check_limit(table.shape[1], MAX_SERIES, "columns")
    check_limit(table.size, MAX_CELLS, "cells")
    table.columns = distinct_names(table.columns)
    return table, mark


def distinct_names(labels: Sequence[object]) -> list[str]:
    names, seen = [], Counter[str]()
    for at, label in enumerate(labels):
        name = " ".join(map(text, label)).strip() if isinstance(label, tuple) else text(label)
        name = name or f"column {at + 1}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _from_object(source: Any) -> pd.DataFrame:
    source = source.to_pandas() if hasattr(source, "to_pandas") else source
    if isinstance(source, io.IOBase):
        raise WhmError("Give the file's path, and not an open file.")
    try:
        frame = pd.DataFrame(source, copy=False)
    except (TypeError, ValueError):
        raise WhmError(
            "The data must be a path, a DataFrame, a Series, or an array of rows by series. "
            f"This is of type {type(source).__name__}, with shape {getattr(source, 'shape', None)}."
        ) from None
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise WhmError("Complex numbers cannot be forecast.")
    index, names = frame.index, ["y"] if list(frame) == [0] else distinct_names(frame.columns)
    frame.columns, frame.index = names, pd.RangeIndex(1, len(frame) + 1)
    # Unnamed row numbers are left over from filtering and joining, unless they are even steps.
    numbered = index.name is None and index.dtype.kind in "iu"
    steps = pd.unique(np.diff(index)) if numbered else ()
    if numbered and (index.equals(pd.RangeIndex(len(index))) or len(steps) != 1 or 0 in steps):
        return frame
    levels = index.set_names(range(index.nlevels)).to_frame().set_axis(frame.index)
    levels.columns = [ROW_LABELS] if numbered else [text(name) for name in index.names]
    copies = [name in frame and level.equals(frame[name]) for name, level in levels.items()]
    levels.columns = [f"{name} (index)" if name in frame else name for name in levels]
    return pd.concat([levels.loc[:, np.logical_not(copies)], frame], axis=1)


def _from_file(path: Path, options: ReadOptions, found: Findings) -> tuple[pd.DataFrame, Any]:
    if not path.is_file():
        raise WhmError(f"{path} is a folder." if path.is_dir() else f"There is no file {path}.")
    check_limit(path.stat().st_size, MAX_BYTES, "bytes in a file")
    if (suffix := path.suffix.lower()) in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return _from_workbook(path, options.sheet, found), None
    if suffix in (".parquet", ".pq"):
        shape = pyarrow.parquet.read_metadata(path)
        check_limit(shape.num_rows * shape.num_columns, MAX_CELLS, "cells")
        return _from_object(pd.read_parquet(path)), "."
    if suffix in (".json", ".jsonl", ".xml", ".html", ".pdf", ".pkl", ".npy", ".npz", ".feather"):
        raise WhmError(f"{suffix} files are not read. Save the table as CSV, Parquet or Excel.")
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _unzip}
    with openers[suffix](path) if suffix in openers else pa.OSFile(str(path)) as stream:
        data = stream.read(MAX_BYTES + 1) if suffix in openers else stream.read_buffer()
    check_limit(len(data), MAX_BYTES, "bytes in a file once unpacked")
    return _from_text(_as_utf8(pa.py_buffer(data), options.encoding, found), options, found)


def _unzip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX", name)]
        if len(names) != 1:
            raise WhmError(f"{path} must hold one file, and holds {listed(names) or 'none'}.")
        return archive.open(names[0])


def _from_workbook(path: Path, sheet: str | None, found: Findings) -> pd.DataFrame:
    check_limit(path.stat().st_size, MAX_WORKBOOK_BYTES, "bytes in a workbook")
    book = CalamineWorkbook.from_filelike(_without_far_cells(path, found))
    shown = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
    if sheet is not None:
        check_choice("sheet", sheet, book.sheet_names)
    sheets, sizes = {}, {}
    for name in shown if sheet is None else [sheet]:
        grid = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = sheets[name] = grid.to_python(skip_empty_area=False)
        sizes[name] = sum(any(re.match(r"\W*\d", str(c)) for c in row if c) for row in rows)
    tables = [name for name, size in sizes.items() if 5 * size > max(sizes.values())]
    if len(tables) != 1:
        has = f"tables in {listed(tables)}" if tables else f"no numbers in {listed(sheets)}"
        raise WhmError(f"{path} has {has}. Set {option('sheet')} to one of {book.sheet_names}.")
    rows = sheets[tables[0]]
    others = [n for n in book.sheet_names if n != tables[0] and sheets.get(n, not sheet)]
    found.set_aside(f"other sheets (set {option('sheet')} to read one)", others)
    names, start = _find_header(rows[:_TOP_ROWS], found)
    return pd.DataFrame(rows[start:], range(start + 1, len(rows) + 1), names, dtype=object)


def _without_far_cells(path: Path, found: Findings) -> IO[bytes]:
    """calamine fills the whole rectangle about a sheet's cells, so one at XFD5000 costs 2.6 GB."""
    if not zipfile.is_zipfile(stream := io.BytesIO(path.read_bytes())):
        return stream
    with zipfile.ZipFile(stream) as book, zipfile.ZipFile(pruned := io.BytesIO(), "w") as copy:
        check_limit(sum(part.file_size for part in book.infolist()), MAX_BYTES, "bytes unpacked")
        for name in book.namelist():
            content, is_sheet = book.read(name), re.match(r"xl/worksheets/.*xml$", name)
            copy.writestr(name, _near_cells(content, found) if is_sheet else content)
    return io.BytesIO(pruned.getvalue())


def _near_cells(sheet: bytes, found: Findings) -> bytes:
    if not (places := _CELL.findall(sheet)):
        return sheet
    rank = cache(lambda letters: sum((n - 64) * 26**p for p, n in enumerate(letters[::-1])))
    at = np.array([(rank(letters), int(row)) for letters, row in places])
    far = _far(at[:, 0], 50) | _far(at[:, 1], 1000)
    far &= far.mean() < 0.1  # more are another table
    check_limit(at[~far].max(axis=0).prod(), MAX_CELLS, "cells")
    strays = [b"".join(places[n]).decode() for n in np.flatnonzero(far)]
    found.set_aside("cells far from the table", strays)
    kept = iter(~far)
    return _CELL.sub(lambda cell: cell[0] if next(kept) else b"", sheet) if strays else sheet


def _far(places: np.ndarray, space: int) -> np.ndarray:
    """Beyond so many empty rows or columns, counting on from the middle one."""
    used = np.unique(places[places >= np.median(places).astype(int)])
    return places > used[np.argmax(np.diff(used, append=np.inf) > space)]


def _as_utf8(data: pa.Buffer, encoding: str | None, found: Findings) -> pa.Buffer:
    with suppress(pa.ArrowInvalid):
        if not encoding:  # validated in place, since decoding a large file takes as long as parsing
            ends = pa.py_buffer(np.array([0, len(data)]))
            pa.Array.from_buffers(pa.large_string(), 1, [None, ends, data]).validate(full=True)
            return data[3:] if data[:3] == "\ufeff".encode() else data
    # In a fixed order, since statistical guesses go wrong on tables, which hold so few words.
    known = [encoding] if encoding else []
    decoded = UnicodeDammit(data.to_pybytes(), known, user_encodings=["cp1252", "latin-1"])
    used = decoded.original_encoding or ""
    if encoding and used != encoding.lower():
        raise WhmError(f"The file is not text in {encoding}. Correct {option('encoding')}.")
    if not encoding and not used.startswith("utf"):
        found.notes.append(f"Read the text as {used}. If that is wrong, set {option('encoding')}.")
    return pa.py_buffer((decoded.unicode_markup or "").removeprefix("\ufeff").encode())


def _lines(data: pa.Buffer) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.BufferReader(data), encoding="utf-8", newline="")


def _from_text(data: pa.Buffer, options: ReadOptions, found: Findings) -> tuple[pd.DataFrame, Any]:
    head = data[:2000].to_pybytes()
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > 3 or head[:40].count(0) > 9:
        raise WhmError(f"The file is not text. Check its name's ending, or {option('encoding')}.")
    if (sep := options.sep or _separator(data)) == " ":
        data = pa.py_buffer(re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", data.to_pybytes()))
    reader = csv.reader(_lines(data), delimiter=sep, skipinitialspace=True)
    top, line_after = [], [0]
    for row in islice(reader, _TOP_ROWS):
        check_limit(len(row), MAX_SERIES, "columns")
        top.append(row)
        line_after.append(reader.line_num)
    if not any(text(cell) for row in top for cell in row):
        raise WhmError("The file is empty.")
    names, start = _find_header(top, found)
    body = data[sum(len(line.encode()) for line in islice(_lines(data), line_after[start])) :]

    sample = "\n".join(map("\n".join, top[start:][: 30_000 // len(names) + 1]))
    point, comma = (re.search(rf"(?m)^-?\d+[{mark}](\d\d?|\d{{4,}})$", sample) for mark in ".,")
    has_commas = re.search(r"\d,\d", sample)
    shown = "," if comma and not point else "." if point and not has_commas else None
    mark = found.conventions.decimal = options.decimal or shown or found.conventions.decimal
    assumed = "." if sep in ", " else None
    mark = mark or (None if has_commas else assumed)
    foot = data[-20 * len(names) - 2000 :].to_pybytes().strip().splitlines()[-1]
    types = _plain_types(names, top[start:], mark, options.id_col or "id", foot)
    try:
        table = _parse(body, sep, types, mark or ".")
    except pa.ArrowInvalid:  # not so plain further down
        table = _parse(body, sep, [pa.string()] * len(names), ".")
    _check_quotes(table, sep, start)
    frame = table.to_pandas(types_mapper={pa.string(): pd.ArrowDtype(pa.string())}.get)
    frame.columns, frame.index = names, frame.index + start + 1
    return frame, assumed


def _separator(data: pa.Buffer) -> str:
    """The likeliest that most rows have, clear of titles and footers and outside quotes."""
    lines = [line.strip("\r\n ") for line in islice(_lines(data), _TOP_ROWS) if line.strip()]
    numbers = (re.fullmatch(r"-?[\d.]*\d(,\d+)?", line) for line in lines[1:])
    if lines and "," not in lines[0] and all(numbers):
        return ";" if "," in "".join(lines) else ","  # one column
    middle = [re.sub('"[^"]*"', "", r) for r in lines[len(lines) // 2 :][: len(lines) // 30 + 2]]
    return next((s for s in _SEPARATORS if 2 * sum(s in row for row in middle) >= len(middle)), ",")


def _plain_types(names: list[str], rows: list[Any], mark: Any, id_col: str, foot: bytes) -> Any:
    """Columns that can mean only one thing are converted as they are parsed, which is faster."""
    number = re.compile(rf"(-?(0|[1-9]\d*)([{mark}]\d+)?([eE][-+]\d+)?)?")
    full = [row for row in rows[:: len(rows) // 5 + 1] if len(row) == len(names)]
    types, ids = [pa.string()] * len(names), ("uniqueid", key(id_col))
    for at, sample in enumerate(zip(*full, strict=True)):
        if ID_NAME.fullmatch(names[at]) or key(names[at]) in ids or sample[0][:1].isalpha():
            types[at] = pa.dictionary(pa.int32(), pa.string())
        elif mark and all(map(number.fullmatch, sample)):
            types[at] = pa.float64()
        elif all(re.fullmatch(_ISO, cell) for cell in sample) and re.search(_ISO.encode(), foot):
            types[at] = pa.timestamp("us")
    return types


def _parse(data: pa.Buffer, sep: str, types: list[pa.DataType], mark: str) -> pa.Table:
    """Rows with too few cells, such as footers, or with more that are empty, keep their place."""
    columns, uneven = {str(at): kind for at, kind in enumerate(types)}, {}

    def keep(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    # With one thread, since several would not know their rows' numbers.
    reading = pyarrow.csv.ReadOptions(column_names=list(columns), use_threads=False)
    reading.block_size = max(1 << 21, len(types) << 13)
    parsing = pyarrow.csv.ParseOptions(delimiter=sep, invalid_row_handler=keep)
    parsing.newlines_in_values, parsing.ignore_empty_lines = True, False
    converting = pyarrow.csv.ConvertOptions(column_types=columns, decimal_point=mark)
    table = pyarrow.csv.read_csv(data, reading, parsing, converting)
    if not uneven:
        return table
    writer = csv.writer(evened := io.StringIO(), delimiter=sep)
    for line in uneven.values():
        row = next(csv.reader([line], delimiter=sep, skipinitialspace=True))
        if any(row[len(types) :]):
            many = f"has {len(row)} cells, not {len(types)}"
            raise WhmError(f"The row {line[:80]!r} {many}. Check {option('sep')}.")
        writer.writerow((row + [""] * len(types))[: len(types)])
    even, padded = len(table), _parse(pa.py_buffer(evened.getvalue().encode()), sep, types, mark)
    table = pa.concat_tables([table, padded])
    if min(uneven) == even:
        return table
    places = np.append(np.delete(np.arange(len(table)), list(uneven)), list(uneven))
    return table.take(np.argsort(places, kind="stable"))


def _check_quotes(table: pa.Table, sep: str, start: int) -> None:
    """A stray quotation mark swallows the rows that follow it."""
    whole_row = rf"\n([^\n]*\x{ord(sep):02x}){{{min(table.num_columns - 1, 50)}}}[^\n]*\n"
    for column in table.columns:
        words = [getattr(chunk, "dictionary", chunk) for chunk in column.chunks]
        if any(pc.max(pc.binary_length(w)).as_py() > 32 for w in words if w.type == "string" and w):
            swallows = pc.match_substring_regex(column.cast(pa.string()), whole_row)
            if (at := pc.index(swallows, True).as_py()) >= 0:
                raise WhmError(f"A quotation mark in row {start + at + 1} is not closed there.")


def _find_header(top: Sequence[Sequence[object]], found: Findings) -> tuple[list[str], int]:
    """The names, blank where there is none, and the number of rows before the readings."""
    width = max(map(len, top))
    padded = ([*row, *[""] * (width - len(row))] for row in top)
    rows = {at: row for at, row in enumerate(padded) if any(map(text, row))}
    start = list(rows)[_first_reading(list(rows.values()))]
    if not (above := {at: list(map(text, row)) for at, row in rows.items() if at < start}):
        return [""] * width, start
    used = [at for at, cell in enumerate(rows[start]) if text(cell)]

    def likeness_to_names(at: int) -> tuple[bool, bool, bool, int, int]:
        filled = [above[at][column] for column in used if above[at][column]]
        names = {name for name in filled if not re.fullmatch(_UNIT, name, re.I)}
        kinds = set(map(kind_of_cell, filled[:_JUDGED_COLUMNS]))
        all_words = "number" not in kinds and kinds != {"blank"}
        return 2 * len(filled) > len(used), _names_the_time([*names]), all_words, len(names), at

    block = [at for at in above if all(later in above for later in range(at, max(above)))]
    best = max(block, key=likeness_to_names)
    for at in rows:
        if at >= start and any(map(text, top[at][len(top[best]) :])):
            raise WhmError(
                f"Row {at + 1} has {len(top[at])} cells, but the names in row {best + 1} have "
                f"{len(top[best])}. If its cells hold commas, quote them, or set {option('sep')}."
            )
    names = above.pop(best)
    for other in (above[at] for at in (best - 1, best + 1) if at in above):
        repeated, group = Counter(filter(None, names)), ""
        for at, name in enumerate(names):  # a group's merged cell names only its first column
            group = other[at] or group
            names[at] = f"{group} {name}".strip() if repeated[name] > 1 else name
    found.set_aside("rows above the readings", [in_words(row) for row in above.values()])
    return names, start


def _first_reading(rows: list[list[object]]) -> int:
    """The first row that looks like those further down, and is not soon followed by the names."""
    rows = [row[:_JUDGED_COLUMNS] + row[_JUDGED_COLUMNS:][-1:] for row in rows]
    usual = []
    for column in zip(*rows[len(rows) // 2 :][-30:], strict=True):
        kind, filled = cells.commonest_kind(column), sum(map(bool, map(text, column)))
        usual.append("text" if kind == "date" and 2 * filled < len(column) else kind)

    def is_reading(at: int) -> bool:
        pairs = set(zip(usual, map(kind_of_cell, rows[at]), strict=True))
        seen = {kind for wanted, kind in pairs if wanted == "number"} & {"number", "text", "date"}
        return ("date", "date") in pairs if "date" in usual else seen == {"number"}

    def is_names(at: int) -> bool:
        kinds = {kind_of_cell(cell) for n, cell in enumerate(rows[at]) if usual[n] != "blank"}
        return kinds == {"text"} or (_names_the_time(rows[at]) and not is_reading(at))

    readings = filter(is_reading, range(len(rows)))
    if (first := next(readings, None)) is None:
        raise WhmError(
            f"No rows of numbers were found. The first row is {in_words(rows[0])[:200]!r}. "
            f"If it was split wrongly, set {any_of('sep', 'encoding')}."
        )
    named = first > 0 and is_names(first - 1)
    names = next(filter(is_names, range(first + 1, min(first + 12, len(rows) // 2 + 1))), None)
    if names and len(usual) > 1 and (not named or _names_the_time(rows[names])):
        return next((at for at in readings if at > names), first)  # it was "Exported, 2024-01-31"
    # The names may be years running, or the 0, 1, 2 that pandas writes.
    words = [text(cell) for cell in rows[first][:_JUDGED_COLUMNS] if kind_of_cell(cell) != "text"]
    numbers = [int(word) if word.isdecimal() else -9 for word in words if word]
    if first + 1 == len(rows) or set(np.diff(numbers)) not in (set(), {1}, {-1}):
        return first
    counts = numbers[0] == 0 and not named and (len(numbers) > 2 or "." in str(rows[first + 1][-1]))
    return first + (counts or (len(numbers) > 2 and 1800 < numbers[0] < 2100))


def _names_the_time(row: Sequence[object]) -> bool:
    return any(key(text(cell)) in (*cells.TIME_NAMES, *cells.STEP_NAMES) for cell in row)
