import functools
import gzip
import hashlib
import http.server
import os
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from whm_core.data import download
from whm_core.data.catalog import BENCHMARKS, Benchmark
from whm_core.data.load import load_series, read_benchmark, synthetic_series, values_sha256
from whm_core.data.series import repair_sentinels
from whm_core.errors import DataUnavailable, WhmError
from whm_core.studies.experiment import make_tasks

CONTENT = b"date,a,b\n2020-01-01,1,2\n2020-01-02,3,4\n2020-01-03,5,6\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def folders(tmp_path, monkeypatch):
    chosen, default = tmp_path / "données d'été", tmp_path / "default"
    monkeypatch.setenv("WHM_DATA_DIR", str(chosen))
    monkeypatch.setattr(download.platformdirs, "user_data_path", lambda name: default)
    return chosen, default


@pytest.fixture
def served(tmp_path, folders, monkeypatch):
    """A benchmark on a loopback server, and the file that the server sends for it."""
    (tmp_path / "site").mkdir()
    (file := tmp_path / "site" / "toy.csv").write_bytes(CONTENT)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=file.parent)
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    monkeypatch.delenv("WHM_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/toy.csv"
        yield (
            Benchmark(
                name="Toy", paths=("toy/toy.csv",), shape=(3, 2), credit="", url=url, sha256=SHA256
            ),
            file,
        )
        server.shutdown()


def test_a_file_is_downloaded_once_with_a_progress_bar(served, folders, capsys, monkeypatch):
    monkeypatch.setenv("WHM_PROGRESS", "terminal")
    toy, on_server = served
    path = download.find_or_download(toy)
    assert path == folders[0] / "toy/toy.csv"
    assert f"Downloading Toy: {len(CONTENT)}.0/{len(CONTENT)}.0" in capsys.readouterr().err
    on_server.unlink()
    series = read_benchmark(toy, download.find_or_download(toy))
    assert series.values.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert (series.origin, series.sha256) == ("published", SHA256)


def test_a_download_outlasts_a_busy_server_and_colleagues_can_read_it(served, monkeypatch):
    handler, refusals = http.server.SimpleHTTPRequestHandler, [503, 503]
    serve = handler.do_GET
    monkeypatch.setattr(
        handler, "do_GET", lambda self: self.send_error(refusals.pop()) if refusals else serve(self)
    )
    usual = os.umask(0o022)
    try:
        path = download.find_or_download(served[0])
    finally:
        os.umask(usual)
    assert not refusals
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (CONTENT, 0o644)
    assert list(path.parent.iterdir()) == [path]


def test_a_read_only_data_folder_sends_downloads_to_the_default(served, folders, monkeypatch):
    folders[0].mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: path != folders[0])  # root ignores modes
    assert download.find_or_download(served[0]) == folders[1] / "toy/toy.csv"
    assert not list(folders[0].iterdir())


@pytest.mark.parametrize("sent", [None, b"<html>Sign in</html>", CONTENT[:20]])
def test_a_bad_download_says_what_where_from_and_where_to(served, folders, sent):
    toy, on_server = served
    on_server.unlink() if sent is None else on_server.write_bytes(sent)
    with pytest.raises(DataUnavailable) as caught:
        download.find_or_download(toy)
    received = "404" if sent is None else hashlib.sha256(sent).hexdigest()
    for part in ("Toy", toy.url, str(folders[0] / "toy/toy.csv"), SHA256, received):
        assert part in str(caught.value)
    assert not [path for path in folders[0].rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CONTENT[:24], r"\(1, 2\) rows and channels, not \(3, 2\)"),
        (CONTENT.replace(b"4", b""), "row 2 of channel 'b'"),
        (CONTENT.replace(b"4", b"four"), "four"),
        (b"", "No columns"),
    ],
)
def test_a_users_broken_file_is_named_and_kept(served, folders, content, cause):
    (own := folders[0] / "toy/toy.csv").parent.mkdir(parents=True)
    own.write_bytes(content)
    with pytest.raises(WhmError, match=cause) as caught:
        read_benchmark(served[0], download.find_or_download(served[0]))
    assert SHA256 in str(caught.value)
    assert hashlib.sha256(content).hexdigest() in str(caught.value)
    assert own.read_bytes() == content


def test_a_truncated_archive_is_a_clear_error(tmp_path):
    (path := tmp_path / "exchange_rate.txt.gz").write_bytes(gzip.compress(b"1,2\n" * 9999)[:40])
    with pytest.raises(WhmError, match="not a whole copy of Exchange"):
        read_benchmark(BENCHMARKS["Exchange"], path)


def test_missing_data_is_never_replaced_by_other_data(folders):
    with pytest.raises(DataUnavailable, match=r"Traffic was not found.*traffic\.csv"):
        load_series("traffic")
    with pytest.raises(WhmError, match="Did you mean 'Exchange'"):
        load_series("exchnage")


@pytest.mark.parametrize(
    "header", [b"date,W/m\xb2,b", "date,W/m\ufffd,b".encode(), b"\xef\xbb\xbfdate,a,b"]
)
def test_headers_load_in_the_encodings_that_public_copies_have(served, tmp_path, header):
    (path := tmp_path / "toy.csv").write_bytes(CONTENT.replace(b"date,a,b", header))
    toy = replace(served[0], values_sha256=values_sha256(np.arange(1, 7).reshape(3, 2)))
    assert read_benchmark(toy, path).origin == "published"


def test_the_time_series_library_layout_is_recognised(real, request):
    exchange = real("Exchange")
    chosen, _ = request.getfixturevalue("folders")
    (chosen / "exchange_rate").mkdir(parents=True)
    table = pd.DataFrame(exchange.values, pd.Index(exchange.times, name="date"))
    table.to_csv(chosen / "exchange_rate/exchange_rate.csv", date_format="%Y/%m/%d %H:%M")
    found = load_series("Exchange")
    assert found.origin == "published"
    assert found.sha256 != exchange.sha256
    np.testing.assert_array_equal(found.values, exchange.values)


@pytest.mark.parametrize(
    ("name", "last_two"), [("Electricity", ("309", "320")), ("Traffic", ("833", "861"))]
)
def test_a_made_up_file_of_the_full_shape_loads_as_unverified(folders, name, last_two):
    benchmark = BENCHMARKS[name]
    rows, channels = benchmark.shape
    cells = np.full((rows, 2 * channels), ord(","), np.uint8)
    cells[:, 1::2] = np.random.default_rng(0).integers(ord("0"), ord("9"), benchmark.shape)
    times = pd.date_range("2016-07-01", periods=rows, freq="h")
    lines = [f"{time}{line.tobytes().decode()}" for time, line in zip(times, cells, strict=True)]
    (path := folders[0] / benchmark.paths[0]).parent.mkdir(parents=True)
    path.write_text("\n".join(["date," + ",".join(map(str, range(channels))), *lines]))
    with pytest.warns(UserWarning, match="not its published hash"):
        series = load_series(name)
    (task,) = make_tasks(series, [24])
    assert series.origin == "unverified"
    assert (len(task.channels), task.channels[-2:]) == (32, last_two)  # ⌊30 (C − 1) / 31⌋, C − 1


@pytest.mark.parametrize("name", ["ETTh1", "ETTh2", "Weather", "Exchange", "Solar"])
def test_the_real_files_are_recognised(real, name):
    assert real(name).origin == "published"


def test_weathers_sentinels_are_repaired_unless_kept(real):
    assert (real("Weather").values == -9999).sum() == 81
    repaired = load_series("Weather")
    assert repaired.name == "weather_repaired"
    assert repaired.values.min() > -100


def test_a_repair_reads_only_the_past():
    series = synthetic_series(rows=5, channels=1)
    broken = replace(series, values=np.array([[1.0], [-9999], [-9999], [7], [-9999]]))
    assert repair_sentinels(broken).values[:, 0].tolist() == [1, 1, 1, 7, 7]
    assert broken.values[1, 0] == -9999


def test_the_synthetic_series_is_the_seeded_sum_of_its_parts():
    whole, cycle, walk = map(load_series, ("synthetic", "synthetic_cycle", "synthetic_walk"))
    np.testing.assert_array_equal(whole.values, cycle.values + walk.values)
    assert whole.origin == "synthetic"
    assert synthetic_series(seed=1).sha256 != whole.sha256
