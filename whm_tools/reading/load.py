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
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from whm_core.errors import WhmError, check_choice
from whm_tools.reading.cells import text
from whm_tools.reading.delimited import read_delimited
from whm_tools.reading.options import Findings, check_limit, listed
from whm_tools.reading.header import TOP_ROWS, find_header
from whm_tools.reading.options import (
    MAX_BYTES,
    MAX_CELLS,
    MAX_SERIES,
    MAX_WORKBOOK_BYTES,
    ReadOptions,
)

UNNAMED = re.compile(r"column \d+|Unnamed: \d+(\.\d+)?")
ROW_LABELS = "column 0"  # a frame's unnamed row numbers, which serve as times or not at all
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DAMAGE = (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def load(source: Any, options: ReadOptions, found: Findings) -> tuple[pd.DataFrame, str | None]:
    """The table, and the decimal mark to assume where its numbers could have either."""
    mark: str | None = "."
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        try:
            table, mark = _from_file(path, options, found)
        except (*_DAMAGE, pa.ArrowException, CalamineError) as error:
            raise WhmError(f"{path} cannot be read: {error}.") from None
    else:
        table = _from_object(source)
    if table.empty:
        raise WhmError("The data has no rows.")
    check_limit(table.shape[1], MAX_SERIES, "columns")
    check_limit(table.size, MAX_CELLS, "cells")
    table.columns = distinct_names(table.columns)
    return table, mark


def distinct_names(labels: pd.Index) -> list[str]:
    names, seen = [], Counter[str]()
    for at, label in enumerate(labels):
        name = " ".join(map(text, label)).strip() if isinstance(label, tuple) else text(label)
        name = name or f"column {at + 1}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _from_file(
    path: Path, options: ReadOptions, found: Findings
) -> tuple[pd.DataFrame, str | None]:
    if not path.is_file():
        raise WhmError(f"{path} is a folder." if path.is_dir() else f"There is no file {path}.")
    if not path.stat().st_size:
        raise WhmError(f"{path} is empty.")
    check_limit(path.stat().st_size, MAX_BYTES, "bytes in a file")
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        return _from_workbook(path, options.sheet, found), None
    if suffix in (".parquet", ".pq"):
        shape = pyarrow.parquet.read_metadata(path)
        check_limit(shape.num_rows * shape.num_columns, MAX_CELLS, "cells")
        return _from_object(pd.read_parquet(path)), "."
    if suffix in (".json", ".jsonl", ".xml", ".html", ".pdf", ".pkl", ".npy", ".npz", ".feather"):
        raise WhmError(f"{suffix} files are not read. Save the table as CSV, Parquet or Excel.")
    openers: dict[str, Callable[..., Any]]
    openers = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _only_member}
    if suffix in openers:
        with openers[suffix](path) as stream:
            raw = np.frombuffer(stream.read(MAX_BYTES + 1), np.uint8)
        check_limit(len(raw), MAX_BYTES, "bytes in a file once unpacked")
    else:
        raw = np.fromfile(path, np.uint8)  # for a large file, four times as fast as read_bytes
    return read_delimited(raw, options, found)


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX", name)]
        if len(names) != 1:
            raise WhmError(f"{path} must hold one file, and holds {listed(names) or 'none'}.")
        try:
            return archive.open(names[0])
        except RuntimeError:  # it is encrypted, or packed by a method that zipfile lacks
            raise WhmError(
                f"{path} has a password or an unusual packing. Unpack it first."
            ) from None


def _from_workbook(path: Path, sheet: str | None, found: Findings) -> pd.DataFrame:
    check_limit(path.stat().st_size, MAX_WORKBOOK_BYTES, "bytes in a workbook")
    with path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
    if sheet is not None:
        check_choice("sheet", str(sheet), book.sheet_names)
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        for name in (book.sheet_names if sheet is None else [str(sheet)])
    }
    sizes = {name: sum(map(_holds_a_number, rows)) for name, rows in sheets.items()}
    tables = [name for name, size in sizes.items() if 5 * size > max(sizes.values())]
    if not tables:
        raise WhmError(f"No rows of numbers were found in {path}.")
    if len(tables) > 1:
        raise WhmError(f"{path} has tables in {listed(tables)}. Set sheet to one of them.")
    rows = sheets.pop(tables[0])
    found.set_aside(
        "other sheets (set sheet to read one)", [name for name in sheets if sheets[name]]
    )
    names, start = find_header(rows[:TOP_ROWS], found)
    return pd.DataFrame(rows[start:], range(start + 1, len(rows) + 1), names, dtype=object)


def _holds_a_number(row: list[Any]) -> bool:
    return any(re.match(r"\W*\d", str(cell)) for cell in row)


def _from_object(source: Any) -> pd.DataFrame:
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if isinstance(source, io.IOBase):
        raise WhmError("Give the file's path, and not an open file.")
    if isinstance(source, pd.Series):
        source = source.to_frame("y" if source.name is None else source.name)
    try:
        frame = pd.DataFrame(source, copy=False)
    except (TypeError, ValueError):
        raise WhmError(
            "The data must be a path, a DataFrame, a Series, or an array of rows by series. "
            f"This is of type {type(source).__name__}, with shape {getattr(source, 'shape', None)}."
        ) from None
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise WhmError("Complex numbers cannot be forecast.")
    if list(frame.columns) == [0]:
        frame = frame.set_axis(["y"], axis=1)
    index = frame.index
    frame.columns, frame.index = distinct_names(frame.columns), pd.RangeIndex(1, len(frame) + 1)
    if _says_nothing(index):
        return frame
    levels = pd.DataFrame(
        {at: index.get_level_values(at) for at in range(index.nlevels)}, frame.index
    )
    numbered = index.name is None and index.dtype.kind in "iu"
    levels.columns = [ROW_LABELS] if numbered else [text(name) for name in index.names]
    copies = [name in frame and level.equals(frame[name]) for name, level in levels.items()]
    levels.columns = [f"{name} (index)" if name in frame else name for name in levels]
    return pd.concat([levels.loc[:, np.logical_not(copies)], frame], axis=1)


def _says_nothing(index: pd.Index) -> bool:
    """Unnamed row numbers are left over from filtering and joining, unless they are even steps."""
    if index.name is not None or index.dtype.kind not in "iu":
        return False
    if len(index) < 2 or (isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)):
        return True
    return index[0] == index[1] or np.ptp(np.diff(index)) > 0
