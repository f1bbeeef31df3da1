"""Stored prices. Yahoo revises its history, so a download is kept and never refreshed."""

import datetime
import hashlib
import json
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from whm_core.data.download import data_dirs
from whm_core.data.prices.clean import FIRST_DAY, INDEX, LAST_DAY, SPY, VIX, clean
from whm_core.data.prices.files import read_columns, read_prices
from whm_core.errors import WhmError

FORMAT = 1
FOLDER = "finance"
STOCKS_FILE, INDEX_FILE = "sp500_daily.parquet", "market_daily.parquet"  # put there by hand
PRICES_FILE, MANIFEST = "prices.parquet", "manifest.json"  # in a dated folder


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int
    downloaded: str
    source: str
    first_day: str
    last_day: str
    members: bool  # whether the S&P 500 was asked for, and not a user's own list
    tickers: list[str]
    missing: dict[str, str]  # asked for, with Yahoo's reason for having no prices
    sha256: str  # of the Parquet file


def find_snapshot(tickers: list[str] | None) -> pd.DataFrame | None:
    """The first stored table that answers for these tickers, or for the members if None."""
    return next(_answers(tickers), None)


def _answers(tickers: list[str] | None) -> Iterator[pd.DataFrame]:
    for folder in (root / FOLDER for root in data_dirs()):
        if (folder / STOCKS_FILE).exists() or (folder / INDEX_FILE).exists():
            table = _read_pair(folder)
            if set(tickers or ()) <= set(table["ticker"].unique()):
                yield table
        # Oldest first, so that a later download does not change an earlier result.
        for dated in sorted(folder.glob("snapshot-*/")):
            manifest = _read_manifest(dated)
            asked = {*manifest.tickers, *manifest.missing}
            if manifest.members if tickers is None else set(tickers) <= asked:
                yield read_snapshot(dated, tickers)


def _read_pair(folder: Path) -> pd.DataFrame:
    for name in (STOCKS_FILE, INDEX_FILE):
        if not (folder / name).exists():
            raise WhmError(f"{folder} holds half a snapshot. Add {name}, or move the other away.")
    names = {"spy_adj_close": SPY, "vix_close": VIX}
    wide = read_columns(folder / INDEX_FILE, ["date", *names]).rename(columns=names)
    index = clean(wide.melt("date", var_name="ticker", value_name="adj_close"), folder / INDEX_FILE)
    if index["ticker"].nunique() < len(INDEX):
        raise WhmError(f"{folder / INDEX_FILE} has an empty column. Put a whole copy there.")
    return with_index(read_prices(folder / STOCKS_FILE), index)


def with_index(stocks: pd.DataFrame, index: pd.DataFrame) -> pd.DataFrame:
    """The stocks of one table, with SPY and VIX from another."""
    parts = stocks[~stocks["ticker"].isin(INDEX)], index[index["ticker"].isin(INDEX)]
    return pd.concat(parts, ignore_index=True)


def read_snapshot(folder: Path, tickers: list[str] | None) -> pd.DataFrame:
    """Those of `tickers` that Yahoo lacked are named on every reading, not only the first."""
    manifest = _read_manifest(folder)
    try:
        sha256 = _sha256(folder / PRICES_FILE)
    except OSError as error:
        raise _damaged(folder, error) from None
    if sha256 != manifest.sha256:
        raise _damaged(folder, f"{PRICES_FILE} has SHA-256 {sha256}, not {manifest.sha256}")
    if lacking := [name for name in manifest.missing if tickers is None or name in tickers]:
        warnings.warn(
            f"Left out, as Yahoo had no prices for them on {manifest.downloaded[:10]}: "
            f"{', '.join(lacking)}.",
            stacklevel=2,
        )
    return read_prices(folder / PRICES_FILE)


def _read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format"] == FORMAT:
            return Manifest(**fields)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{MANIFEST} cannot be read ({error})") from None
    raise WhmError(
        f"The snapshot {folder} has format {fields['format']}, and this version reads format "
        f"{FORMAT}. Upgrade the package, or move the folder away."
    )


def _damaged(folder: Path, cause: object) -> WhmError:
    return WhmError(
        f"The snapshot {folder} is damaged: {cause}. It was left as it is: restore it, or move it "
        "away to download the prices anew."
    )


def write_snapshot(
    parent: Path, table: pd.DataFrame, *, members: bool, missing: dict[str, str]
) -> Path:
    """The folder appears whole or not at all."""
    now = datetime.datetime.now(datetime.UTC)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".writing-") as scratch:
        (draft := Path(scratch) / "snapshot").mkdir()
        table.to_parquet(draft / PRICES_FILE, index=False)
        manifest = Manifest(
            format=FORMAT,
            downloaded=now.isoformat(timespec="seconds"),
            source=f"Yahoo Finance, yfinance {version('yfinance')}, auto_adjust=True",
            first_day=FIRST_DAY,
            last_day=LAST_DAY,
            members=members,
            tickers=sorted(set(table["ticker"].unique()) - set(INDEX)),
            missing=missing,
            sha256=_sha256(draft / PRICES_FILE),
        )
        (draft / MANIFEST).write_text(json.dumps(vars(manifest), indent=1), "utf-8")
        folder = parent / f"snapshot-{now:%Y-%m-%dT%H%M%S.%f}Z-{manifest.sha256[:8]}"
        draft.rename(folder)
    return folder


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
