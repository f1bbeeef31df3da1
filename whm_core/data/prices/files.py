"""Reading tables of prices from CSV and Parquet files."""

import zipfile
import zlib
from pathlib import Path

import pandas as pd

from whm_core.data.prices.clean import clean
from whm_core.errors import WhmError

_NO_CLOSE = ["", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "None"]


def read_prices(path: Path) -> pd.DataFrame:
    return clean(read_columns(path, ["date", "ticker", "adj_close"]), path)


def read_columns(path: Path, columns: list[str]) -> pd.DataFrame:
    """Exactly these columns: another, such as an unadjusted close, never stands in for one."""
    if not path.exists():
        raise WhmError(f"There is no file {path.absolute()}. Check the path.")
    try:
        table = _parse(path)
    except (ValueError, OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise WhmError(
            f"{path} could not be read: {error}\nIt was left as it is: put a whole CSV or Parquet "
            "file there."
        ) from None
    if absent := [column for column in columns if column not in table]:
        raise WhmError(
            f"{path} has no column {', '.join(absent)}. It has: {', '.join(map(str, table))}. "
            f"Give it the columns {', '.join(columns)}."
        )
    return table[columns]


def _parse(path: Path) -> pd.DataFrame:
    if path.suffix.lower() in (".parquet", ".pq"):
        table = pd.read_parquet(path)
        return table.reset_index([name for name in table.index.names if name and name not in table])
    return pd.read_csv(
        path,
        dtype={"ticker": str, "date": str},
        keep_default_na=False,  # "NA" is a ticker
        na_values={"adj_close": _NO_CLOSE, "ticker": [""]},
    )
