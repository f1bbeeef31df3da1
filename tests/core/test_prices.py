import functools
import hashlib
import http.server
import json
import os
import sys
import threading
from collections import Counter
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest

from whm_core.data import download
from whm_core.data.prices import load_market, synthetic_market, yahoo
from whm_core.data.prices.load import covers_members
from whm_core.errors import DataUnavailable, WhmError

INDEX_ROWS = "2020-01-02,SPY,300\n2020-01-02,^VIX,12\n"
MEMBER_LIST = b"Symbol,Security\nAAA,A\nBRK.B,B\nNA,N\n"
DAYS = ["2000-01-03", "2012-07-02", "2025-12-30", "2025-12-31"]


@pytest.fixture
def folders(tmp_path, monkeypatch):
    chosen, default = tmp_path / "données d'été", tmp_path / "default"
    monkeypatch.setenv("WHM_DATA_DIR", str(chosen))
    monkeypatch.setattr(download.platformdirs, "user_data_path", lambda name: default)
    return chosen / "finance", default / "finance"


@pytest.fixture
def own(tmp_path, folders):
    def load(rows, header="date,ticker,adj_close", index=INDEX_ROWS, **options):
        (path := tmp_path / "own.csv").write_text(f"{header}\n{rows}\n{index}")
        return load_market("SP500", price_file=str(path), **options)

    return load


def closes(market):
    return market.prices.groupby("ticker")["adj_close"].agg(list).to_dict()


def put_pair(folder, close=1.0):
    folder.mkdir(parents=True)
    dates = pd.to_datetime(DAYS)
    stocks = pd.DataFrame({"date": dates, "ticker": ["A", "A", "BF-B", "SPY"], "adj_close": close})
    stocks.to_parquet(folder / "sp500_daily.parquet")
    index = pd.DataFrame({"date": dates, "spy_adj_close": 400.0, "vix_close": 20.0})
    index.to_parquet(folder / "market_daily.parquet")


def test_a_file_is_cleaned_and_nothing_is_filled_or_removed(own):
    market = own(
        "2020-01-06,NA,9000\n2020-01-02,NA,1\n2020-01-02,NA,2\n2020-01-02,NA,\n2020-01-03,NA,NA\n"
        "2020-01-06,007,5"
    )
    assert list(market.prices) == ["ticker", "date", "adj_close"]
    assert market.prices["ticker"].tolist() == ["007", "NA", "NA"]
    assert closes(market) == {"007": [5], "NA": [2, 9000]}
    assert (market.name, market.origin) == ("own_prices", "own")


def test_vix_is_put_on_spys_dates_and_carried_three_rows(own):
    spy = "".join(f"2020-01-{day},SPY,{day}\n" for day in range(10, 17))
    vix = "2020-01-11,^VIX,20\n2020-01-16,^VIX,30\n2020-01-17,^VIX,40\n"
    index = own("2020-01-10,A,1", index=spy + vix).index
    assert index["date"].dt.day.tolist() == index["spy_adj_close"].tolist() == [*range(10, 17)]
    np.testing.assert_array_equal(index["vix_close"], [np.nan, 20, 20, 20, 20, np.nan, 30])


@pytest.mark.parametrize("date", ["20200102", "2020/01/02", "2020-01-02 00:00:00+09:00"])
def test_a_date_is_the_day_as_written(own, date):
    dates = own(f"{date},A,1").prices["date"]
    assert (dates.dtype, dates[0]) == ("datetime64[s]", pd.Timestamp("2020-01-02"))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        *(
            (f"2020-01-02,A,{bad}", rf"positive.*A \({bad}.* on 2020-01-02")
            for bad in (0, -1, "inf")
        ),
        ("2020-01-02,A,x", "not a number.*A, 2020-01-02, x"),
        *((f"{bad},A,1", "YYYY-MM-DD") for bad in ("", 7, "01/02/2020", "2020-13-01")),
        ("2020-01-02,,1", "no ticker"),
        ("2020-01-02,A,", "no prices of a stock"),
        ('"', "could not be read"),
    ],
)
def test_a_bad_row_is_named(own, row, cause):
    with pytest.raises(WhmError, match=rf"own\.csv.*{cause}"):
        own(row)


@pytest.mark.parametrize("bad", [0, -1.5, "inf", "-inf"])
def test_a_stock_with_an_impossible_close_is_left_out_by_name(own, bad):
    rows = f"2020-01-02,A,1\n2020-01-02,B,{bad}\n2020-01-03,B,2"
    with pytest.warns(UserWarning, match=rf"Left out.*: B \({bad}.* on 2020-01-02\)\.$"):
        assert own(rows).sha256 == own("2020-01-02,A,1").sha256
    assert closes(own(rows, tickers=["A"])) == {"A": [1]}
    with pytest.warns(UserWarning, match="SPY on those days"):
        assert len(own(f"2020-01-02,A,1\n2020-01-03,SPY,{bad}").index) == 1


def test_close_does_not_stand_in_for_adj_close(own):
    with pytest.raises(WhmError, match=r"no column adj_close\. It has: date, ticker, Close"):
        own("2020-01-02,A,1", header="date,ticker,Close")


def test_the_hash_follows_the_content_and_not_the_container(own, tmp_path):
    market = own("2020-01-02,B,2\n2020-01-02,A,1")
    table = pd.read_csv(tmp_path / "own.csv", parse_dates=["date"]).iloc[::-1]
    table = table.astype({"ticker": pd.CategoricalDtype(["^VIX", "SPY", "B", "A", "unused"])})
    table.set_index("date").tz_localize("Asia/Tokyo").to_parquet(path := tmp_path / "own.parquet")
    assert load_market("SP500", price_file=str(path)).sha256 == market.sha256
    others = [
        own("2020-01-02,B,3\n2020-01-02,A,1"),
        own("2020-01-03,B,2\n2020-01-02,A,1"),
        own("2020-01-02,C,2\n2020-01-02,A,1"),
        own("2020-01-02,B,2\n2020-01-02,A,1", index=INDEX_ROWS.replace("12", "13")),
    ]
    assert market.sha256 not in {other.sha256 for other in others}


def test_tickers_are_chosen_from_a_file(own):
    rows = "2020-01-02,A,1\n2020-01-02,BRK.B,2"
    assert closes(own(rows, tickers=["brk-b"])) == {"BRK.B": [2]}
    with pytest.raises(WhmError, match="no prices of Z"):
        own(rows, tickers=["A", "Z"])


@pytest.mark.parametrize(
    ("dataset", "options", "cause"),
    [
        ("SP50", {}, "Did you mean 'SP500'"),
        ("synthetic_market", {"tickers": ["A"]}, 'go with dataset "SP500"'),
        ("SP500", {"tickers": "AAPL"}, "must be a list"),
        ("SP500", {"tickers": ["A, B"]}, "must be a list"),
        ("SP500", {"tickers": []}, "must name a stock"),
        ("SP500", {"tickers": ["SPY"]}, "must name a stock"),
        ("SP500", {"price_file": "absent.csv"}, "There is no file"),
    ],
)
def test_bad_options_are_refused(folders, dataset, options, cause):
    with pytest.raises(WhmError, match=cause):
        load_market(dataset, **options)


def test_offline_says_where_to_put_files(folders):
    with pytest.raises(DataUnavailable, match=r"WHM_OFFLINE=1.*sp500_daily\.parquet") as caught:
        load_market("SP500")
    assert str(folders[0]) in str(caught.value)


def test_files_put_by_hand_serve_every_option(folders, own):
    put_pair(folders[1], close=2.0)
    put_pair(folders[0])
    with pytest.warns(UserWarning, match="not those of about 500"):
        market = load_market("sp500")
    assert (market.name, market.origin) == ("own_prices", "own")
    assert closes(market) == {"A": [1, 1], "BF-B": [1]}
    assert closes(load_market("SP500", tickers=["bf.b"])) == {"BF-B": [1]}
    with_spy_alone = own("2020-01-02,Z,5", index="2020-01-02,SPY,300")
    assert closes(with_spy_alone) == {"Z": [5]}
    pd.testing.assert_frame_equal(with_spy_alone.index, market.index)
    with pytest.raises(DataUnavailable, match="A, Z"):
        load_market("SP500", tickers=["A", "Z"])
    (folders[0] / "market_daily.parquet").unlink()
    with pytest.raises(WhmError, match=r"Add market_daily\.parquet"):
        load_market("SP500")


def test_the_synthetic_market_is_seeded_and_only_its_volatility_is_predictable():
    market = load_market("synthetic_market")
    assert (market.name, market.origin) == ("synthetic_market", "synthetic")
    assert synthetic_market().sha256 == market.sha256 != synthetic_market(seed=1).sha256
    listed = market.prices.groupby("ticker")["date"].min().dt.year
    assert Counter(listed) == {2000: 10, 2012: 1, 2021: 1}
    spy = np.log(market.index["spy_adj_close"]).diff()
    stock = pd.Series(np.log(closes(market)["SYN01"])).diff()
    assert max(abs(spy.autocorr()), abs(stock.autocorr())) < 0.05
    assert spy.abs().autocorr() > 0.1
    assert spy.corr(stock) > 0.3
    assert spy.abs().corr(market.index["vix_close"].shift()) > 0.3


def test_the_real_snapshot_covers_the_members_and_parts_of_it_do_not():
    if not any((root / "finance/sp500_daily.parquet").exists() for root in download.data_dirs()):
        pytest.skip("The S&P 500's prices are not on this machine: point WHM_DATA_DIR at them")
    market = load_market("SP500")
    assert (market.name, market.origin) == ("SP500", "snapshot")
    assert (market.prices["ticker"].nunique(), len(market.index)) == (501, 6539)
    index = market.index.set_axis(["date", "SPY", "^VIX"], axis=1)
    table = pd.concat(
        [market.prices, index.melt("date", var_name="ticker", value_name="adj_close")]
    )
    table = table.astype({"ticker": "category"})
    year = table["date"].dt.year
    assert covers_members(table)
    for left_out in (year == 2000, year == 2025, year == 2010, table["ticker"].str[0] == "A"):
        assert not covers_members(table[~left_out])


class Yahoo:
    """Stands where yfinance's HTTP requests would leave the process."""

    def __init__(self, backend):
        self.backend = backend
        self.faults = {}  # for a ticker: statuses to send, or errors to raise, one a request
        self.known = {"SPY", "^VIX", "AAA", "BRK-B", "NA", "SAP.DE"}
        self.adjustment = 0.5
        self.first_close = {}  # for a ticker: what is served as its first adjusted close
        self.served = []
        self.waits = []

    def request(self, method, url, params=None, **options):
        response = self.backend.Response()
        response.url = url
        path = urlsplit(url).path
        if "/chart/" in path:
            response.status_code, body = self.chart(path.rpartition("/")[2], params)
        else:  # cookies, crumbs and the second source of time zones
            response.status_code, body = 200, {}
        field = "content" if hasattr(response, "curl") else "_content"
        setattr(response, field, json.dumps(body).encode())
        return response

    def chart(self, ticker, params):
        fault = next(self.faults.get(ticker, iter(())), None if ticker in self.known else 404)
        if isinstance(fault, BaseException):
            raise fault
        if fault:
            return fault, {"chart": {"result": None, "error": {"description": f"Error {fault}"}}}
        zone = "Europe/Berlin" if ticker == "SAP.DE" else "America/New_York"
        opens = pd.to_datetime(["1999-12-31", *DAYS, "2026-01-02"]) + pd.Timedelta(hours=9.5)
        rows = {
            int(time.timestamp()): 10.0 * row
            for row, time in enumerate(opens.tz_localize(zone))
            if params.get("period1", 0) <= time.timestamp() < params.get("period2", np.inf)
        }
        self.served += [ticker] * ("period1" in params)
        quote = {key: [*rows.values()] for key in ("open", "high", "low", "close", "volume")}
        adjusted = [None if close == 30 else close * self.adjustment for close in rows.values()]
        adjusted[:1] = [self.first_close.get(ticker, close) for close in adjusted[:1]]
        result = {
            "meta": {"exchangeTimezoneName": zone, "instrumentType": "EQUITY", "currency": "USD"},
            "timestamp": [*rows],
            "indicators": {"quote": [quote], "adjclose": [{"adjclose": adjusted}]},
        }
        return 200, {"chart": {"result": [result], "error": None}}


@pytest.fixture
def service(folders, tmp_path, monkeypatch):
    yfinance = pytest.importorskip("yfinance")
    fake = Yahoo(yfinance._http.requests)
    monkeypatch.setattr(fake.backend.Session, "request", fake.request)
    monkeypatch.setattr(yahoo, "sleep", fake.waits.append)
    monkeypatch.delenv("WHM_OFFLINE")
    yfinance.set_tz_cache_location(str(tmp_path / "yfinance"))  # and that of the cookies
    monkeypatch.setattr(yfinance.cache._TzCacheManager, "_tz_cache", None)
    monkeypatch.setattr(yfinance.cache._CookieCacheManager, "_Cookie_cache", None)
    (site := tmp_path / "site").mkdir()
    (site / "members.csv").write_bytes(MEMBER_LIST)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    config = repr(yfinance.config)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/members.csv"
        pinned = replace(yahoo.MEMBERS, url=url, sha256=hashlib.sha256(MEMBER_LIST).hexdigest())
        monkeypatch.setattr(yahoo, "MEMBERS", pinned)
        yield fake
        server.shutdown()
    assert repr(yfinance.config) == config


def load(*tickers):
    return load_market("SP500", tickers=list(tickers))


def snapshots(folder):
    return sorted(folder.glob("snapshot-*"))


@pytest.mark.filterwarnings("ignore:The stored prices are not")
def test_the_members_are_downloaded_once_and_adjusted(service, folders, capsys):
    load("AAA")  # a user's list must not pass for the members
    market = load_market("SP500")
    assert closes(market) == {ticker: [5, 10, 20] for ticker in ("AAA", "BRK-B", "NA")}
    assert market.index["date"].astype(str).tolist() == [*DAYS[:2], DAYS[3]]
    assert "5/5" in capsys.readouterr().err
    assert sorted(folders[0].iterdir()) == [folders[0] / "constituents.csv", *snapshots(folders[0])]
    service.served.clear()
    assert load_market("SP500").sha256 == market.sha256
    assert closes(load("NA", "BRK.B")).keys() == {"NA", "BRK-B"}
    assert not service.served


def test_a_member_list_with_another_hash_is_refused(service, folders, tmp_path):
    (tmp_path / "site/members.csv").write_bytes(b"Symbol\nAAA\n")
    with pytest.raises(DataUnavailable, match=yahoo.MEMBERS.sha256):
        load_market("SP500")
    (folders[0] / "constituents.csv").write_bytes(b"Symbol\nAAA\n")
    with pytest.raises(WhmError, match="left as it is"):
        load_market("SP500")
    assert not service.served


def test_the_oldest_snapshot_that_has_the_tickers_is_read(service):
    first = load("AAA")
    service.adjustment = 0.25
    later = load("AAA", "SAP.DE")
    assert closes(later) == {"AAA": [2.5, 5, 10], "SAP.DE": [2.5, 5, 10]}
    assert later.prices["date"].astype(str).tolist() == 2 * [*DAYS[:2], DAYS[3]]
    assert load("AAA").sha256 == first.sha256


def test_a_file_without_the_index_downloads_only_that(service, own, folders, monkeypatch):
    folders[0].parent.mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: path != folders[0].parent)  # read-only
    for _ in range(2):
        assert own("2020-01-02,Z,5", index="").index["vix_close"].tolist() == [5, 10, 20]
    assert service.served == ["SPY", "^VIX"]
    assert len(snapshots(folders[1])) == 1


@pytest.mark.parametrize(("status", "waits"), [(429, [20, 80]), (404, [2, 8]), (500, [2, 8])])
def test_a_passing_failure_is_waited_out(service, status, waits):
    service.faults["AAA"] = iter([status] * 4)  # yfinance itself asks twice each time
    assert closes(load("AAA")) == {"AAA": [5, 10, 20]}
    assert service.waits == waits


@pytest.mark.parametrize("fault", [429, ConnectionError("no route"), KeyboardInterrupt()], ids=repr)
def test_a_failure_makes_no_snapshot_and_the_next_run_resumes(service, folders, fault):
    service.faults["NA"] = iter([fault] * 99)
    interrupted = isinstance(fault, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt if interrupted else DataUnavailable) as caught:
        load("AAA", "BRK.B", "NA")
    assert interrupted or "failed for NA" in str(caught.value)
    assert not snapshots(folders[0])
    (cut_short,) = folders[0].glob(f".partial-*/{b'BRK-B'.hex()}.parquet")
    cut_short.write_bytes(cut_short.read_bytes()[:-20])
    service.faults.clear()
    service.served.clear()
    assert closes(load("AAA", "BRK.B", "NA")).keys() == {"AAA", "BRK-B", "NA"}
    assert service.served == ["BRK-B", "NA"]


def test_an_outage_is_not_taken_for_a_missing_symbol(service, folders):
    service.faults = {"SPY": iter([None, None, *[503] * 99]), "NA": iter([503] * 99)}
    with pytest.raises(DataUnavailable, match="failed for NA"):
        load("AAA", "NA")
    assert not snapshots(folders[0])


def test_a_symbol_that_yahoo_lacks_is_left_out_and_always_named(service, folders):
    for _ in range(2):
        with pytest.warns(UserWarning, match="Left out.*GONE"):
            assert closes(load("AAA", "GONE")).keys() == {"AAA"}
    (folder,) = snapshots(folders[0])
    manifest = json.loads((folder / "manifest.json").read_bytes())
    assert (manifest["tickers"], [*manifest["missing"]]) == (["AAA"], ["GONE"])
    assert service.waits == [2, 8, 30]


def test_impossible_closes_do_not_block_a_download(service):
    service.first_close = {"V": -3.0, "W": 0.0, "X": np.inf, "Y": -np.inf, "Z": "Infinity"}
    service.known |= set(service.first_close)
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"Left out.*V \(-3.*W.*X \(inf.*Y.*Z"):
            assert closes(load("AAA", *service.first_close)) == {"AAA": [5, 10, 20]}
    assert not service.waits


@pytest.mark.parametrize(
    ("tickers", "lacking"), [("GONE", "GONE"), ("AAA W X Y Z", "W, X, Y, Z"), ("AAA", "^VIX")]
)
def test_too_much_missing_makes_no_snapshot(service, folders, tickers, lacking):
    service.known.discard(lacking)
    with pytest.raises(DataUnavailable) as caught:
        load(*tickers.split())
    assert f"no prices for {lacking} " in str(caught.value)
    assert not snapshots(folders[0])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("prices.parquet", b"PAR1", "damaged: prices.parquet has SHA-256"),
        ("manifest.json", b'{"format": 1', "damaged: manifest.json"),
        ("manifest.json", b'{"format": 2}', "has format 2"),
    ],
)
def test_a_damaged_snapshot_is_named_and_kept(service, folders, name, content, cause):
    load("AAA")
    (folder,) = snapshots(folders[0])
    (folder / name).write_bytes(content)
    with pytest.raises(WhmError, match=cause):
        load("AAA")
    assert snapshots(folders[0]) == [folder]
    assert (folder / name).read_bytes() == content


def test_only_a_download_needs_yfinance(service, monkeypatch):
    market = load("AAA")
    monkeypatch.setitem(sys.modules, "yfinance", None)
    assert load("AAA").sha256 == market.sha256
    with pytest.raises(WhmError, match=r'pip install "\.\[finance\]"'):
        load("NA")
