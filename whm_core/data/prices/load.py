"""A market by name, by tickers or from a file, and the snapshots in which downloads are kept.

Yahoo revises its history, so a snapshot is never refreshed.
"""

import datetime
import hashlib
import json
import re
import shutil
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from whm_core.data.catalog import MARKETS, dataset_name
from whm_core.data.download import data_dirs, download_dir, offline
from whm_core.data.prices.market import (
    FIRST_DAY,
    INDEX,
    LAST_DAY,
    SPY,
    VIX,
    Market,
    clean,
    make_market,
    read_columns,
    read_prices,
    synthetic_market,
    usable,
)
from whm_core.data.prices.yahoo import fetch_all, import_yfinance, member_tickers, yahoo_symbol
from whm_core.errors import DataUnavailable, WhmError
from whm_core.files import written_whole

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


def load_market(
    dataset: str, *, tickers: list[str] | None = None, price_file: str | None = None
) -> Market:
    """With both `tickers` and `price_file`, those tickers are taken from that file."""
    members = tickers is None and price_file is None
    if dataset_name(dataset, known=MARKETS) == "synthetic_market":
        if not members:
            raise WhmError('`tickers` and `price_file` go with dataset "SP500", not a made-up one.')
        return synthetic_market()
    symbols = None if tickers is None else _symbols(tickers)
    if price_file is None:
        table = _choose(_snapshot(symbols), symbols, "The snapshot")
    else:
        table = _own_file(Path(price_file).expanduser(), symbols)
    table = usable(table, price_file or "The snapshot")
    if members:
        if covers_members(table):
            return make_market(table, name="SP500", origin="snapshot")
        warnings.warn(
            "The stored prices are not those of about 500 stocks from 2000 to 2025, so they are "
            "named own_prices and will not be judged against the paper's.",
            stacklevel=2,
        )
    return make_market(table, name="own_prices", origin="own")


def _symbols(tickers: list[str]) -> list[str]:
    if isinstance(tickers, str) or not all(
        isinstance(ticker, str) and re.fullmatch(r"[\w.^=&-]+", ticker.strip())
        for ticker in tickers
    ):
        raise WhmError(f'`tickers` must be a list such as ["AAPL", "BRK.B"], not {tickers!r}.')
    if symbols := sorted(set(map(yahoo_symbol, tickers)) - set(INDEX)):
        return symbols
    raise WhmError("`tickers` must name a stock. SPY and ^VIX are only the market's context.")


def _snapshot(symbols: list[str] | None) -> pd.DataFrame:
    """The first stored table that answers for these tickers, or for the members if None."""
    table = next(_answers(symbols), None)
    return _read_snapshot(_download_snapshot(symbols), symbols) if table is None else table


def _own_file(path: Path, symbols: list[str] | None) -> pd.DataFrame:
    table = read_prices(path)
    present = set(table["ticker"].unique())
    if absent := sorted(set(symbols or ()) - set(map(yahoo_symbol, present))):
        raise WhmError(f"{path} has no prices of {', '.join(absent)}. Take them out of `tickers`.")
    table = _choose(table, symbols, path)
    return table if present >= set(INDEX) else _with_index(table, _snapshot([]))


def _choose(table: pd.DataFrame, symbols: list[str] | None, source: object) -> pd.DataFrame:
    stocks = [
        ticker
        for ticker in set(table["ticker"].unique()) - set(INDEX)
        if symbols is None or yahoo_symbol(ticker) in symbols
    ]
    if not stocks:
        wanted = ", ".join(symbols) if symbols else "a stock other than SPY and ^VIX"
        raise WhmError(f"{source} has no prices of {wanted}. Give other tickers or another file.")
    return table if symbols is None else table[table["ticker"].isin([*stocks, *INDEX])]


def covers_members(table: pd.DataFrame) -> bool:
    """Whether a table has the members' size and span, which needs no list and so no network.

    The members have 501 stocks at the end, about 350 of them from the start, in 2.86 M rows.
    """
    spans = table.groupby("ticker", observed=True)["date"].agg(["min", "max", "size"])
    stocks = spans.drop(list(INDEX))
    first, last, week = pd.Timestamp(FIRST_DAY), pd.Timestamp(LAST_DAY), pd.Timedelta(days=7)
    early, late = spans["min"] <= first + week, spans["max"] >= last - week
    return bool(
        table["date"].between(first, last).all()
        and (early & late)[list(INDEX)].all()
        and len(stocks) <= 525
        and late[stocks.index].sum() >= 475
        and early[stocks.index].sum() >= 300
        and stocks["size"].sum() >= 2_500_000
        and spans.loc[SPY, "size"] >= 6500
    )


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
                yield _read_snapshot(dated, tickers)


def _read_pair(folder: Path) -> pd.DataFrame:
    for name in (STOCKS_FILE, INDEX_FILE):
        if not (folder / name).exists():
            raise WhmError(f"{folder} holds half a snapshot. Add {name}, or move the other away.")
    names = {"spy_adj_close": SPY, "vix_close": VIX}
    wide = read_columns(folder / INDEX_FILE, ["date", *names]).rename(columns=names)
    index = clean(wide.melt("date", var_name="ticker", value_name="adj_close"), folder / INDEX_FILE)
    if index["ticker"].nunique() < len(INDEX):
        raise WhmError(f"{folder / INDEX_FILE} has an empty column. Put a whole copy there.")
    return _with_index(read_prices(folder / STOCKS_FILE), index)


def _with_index(stocks: pd.DataFrame, index: pd.DataFrame) -> pd.DataFrame:
    """The stocks of one table, with SPY and VIX from another."""
    parts = stocks[~stocks["ticker"].isin(INDEX)], index[index["ticker"].isin(INDEX)]
    return pd.concat(parts, ignore_index=True)


def _read_snapshot(folder: Path, tickers: list[str] | None) -> pd.DataFrame:
    """Those of `tickers` that Yahoo lacked are named on every reading, not only the first."""
    manifest = _read_manifest(folder)
    try:
        sha256 = hashlib.sha256((folder / PRICES_FILE).read_bytes()).hexdigest()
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


def _write_snapshot(
    parent: Path, table: pd.DataFrame, *, members: bool, missing: dict[str, str]
) -> Path:
    now, prices = datetime.datetime.now(datetime.UTC), table.to_parquet(index=False)
    manifest = Manifest(
        format=FORMAT,
        downloaded=now.isoformat(timespec="seconds"),
        source=f"Yahoo Finance, yfinance {version('yfinance')}, auto_adjust=True",
        first_day=FIRST_DAY,
        last_day=LAST_DAY,
        members=members,
        tickers=sorted(set(table["ticker"].unique()) - set(INDEX)),
        missing=missing,
        sha256=hashlib.sha256(prices).hexdigest(),
    )
    folder = parent / f"snapshot-{now:%Y-%m-%dT%H%M%S.%f}Z-{manifest.sha256[:8]}"
    with written_whole(folder) as draft:
        draft.mkdir()
        (draft / PRICES_FILE).write_bytes(prices)
        (draft / MANIFEST).write_text(json.dumps(vars(manifest), indent=1), "utf-8")
    return folder


def _download_snapshot(tickers: list[str] | None) -> Path:
    """SPY, VIX and these tickers, or the members if None. Returns the snapshot's folder."""
    if offline():
        wanted = "the S&P 500" if tickers is None else ", ".join(tickers or INDEX)
        raise DataUnavailable(
            f"No snapshot has prices of {wanted}, and WHM_OFFLINE=1 forbids downloading them. Put "
            f"{STOCKS_FILE} (date, ticker, adj_close) and {INDEX_FILE} (date, spy_adj_close, "
            f"vix_close), or a snapshot folder, in {data_dirs()[0] / FOLDER}; or give a "
            "`price_file` that includes the tickers SPY and ^VIX."
        )
    import_yfinance()  # before anything is fetched or written
    stocks = member_tickers() if tickers is None else tickers
    parent = download_dir(FOLDER) / FOLDER
    parts = parent / f".partial-{hashlib.sha256(repr(stocks).encode()).hexdigest()[:12]}"
    try:
        table, missing = fetch_all(stocks, parts)
        folder = _write_snapshot(parent, table, members=tickers is None, missing=missing)
    except OSError as error:
        raise DataUnavailable(
            f"Prices could not be stored in {parent}: {error}\nMake room there, or point "
            "WHM_DATA_DIR at another folder."
        ) from None
    shutil.rmtree(parts, ignore_errors=True)
    return folder
