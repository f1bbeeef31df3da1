"""Which stocks make up the S&P 500, and how Yahoo spells them."""

import hashlib
import re

import pandas as pd

from whm_core.data.catalog import Download
from whm_core.data.download import find_or_download
from whm_core.data.prices.clean import FIRST_DAY, INDEX, LAST_DAY, SPY
from whm_core.data.prices.files import read_columns
from whm_core.errors import WhmError

MEMBERS = Download(
    name="The list of S&P 500 members",
    paths=("finance/constituents.csv",),
    credit="Members in August 2026 (datasets/s-and-p-500-companies, PDDL)",
    url="https://raw.githubusercontent.com/datasets/s-and-p-500-companies/"
    "56509dd80619e4d8e1410c2260d68ddd3eab6068/data/constituents.csv",
    sha256="e5325068834c252d333c40c9ac02e3fadf14834c2edb62a024b6206c7a0d17d0",
)


def member_tickers() -> list[str]:
    path = find_or_download(MEMBERS)
    if (sha256 := hashlib.sha256(path.read_bytes()).hexdigest()) != MEMBERS.sha256:
        raise WhmError(
            f"{path} has SHA-256 {sha256}; the list at {MEMBERS.url} has {MEMBERS.sha256}. It was "
            "left as it is: move it away, and give a list of your own as `tickers`."
        )
    return sorted(map(yahoo_symbol, read_columns(path, ["Symbol"])["Symbol"]))


def yahoo_symbol(ticker: str) -> str:
    """A share class takes a dash (BRK-B), while an exchange keeps its dot (SAP.DE, VOD.L)."""
    return re.sub(r"\.([ABC])$", r"-\1", ticker.strip().upper())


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
