"""A real Dask scheduler and two worker processes, on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import psutil
import pytest
from commands import (
    TWO_HORIZONS,
    finish,
    record,
    start,
    undisturbed_scores,
    wait_for,
    write_notebook,
)

from whm_core import workers
from whm_core.errors import WhmError
from whm_core.workers import run_units
from whm_tools.batch.cli import main

distributed = pytest.importorskip("distributed")
config = pytest.importorskip("dask.config")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, home):
        self.home, self.processes = home, []
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "address")

        def address():
            with contextlib.suppress(OSError, ValueError):
                return json.loads((home / "address").read_bytes())["address"]

        self.address = wait_for(address, self.scheduler)

    def add_worker(self, threads=1):
        return self._start("worker", self.address, "--no-nanny", "--nthreads", str(threads))

    def _start(self, role, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK]
        environment = os.environ | {"WHM_CACHE_DIR": str(self.home / "workers' cache")}
        self.processes.append(subprocess.Popen(command, cwd=self.home, env=environment))
        return self.processes[-1]


@pytest.fixture
def dask(tmp_path):
    made = Cluster(tmp_path)
    yield made
    for process in made.processes:
        process.kill()
        process.wait()


@pytest.fixture
def in_background(dask, monkeypatch):
    monkeypatch.setenv("WHM_SCHEDULER", dask.address)
    with ThreadPoolExecutor(1) as thread:
        yield partial(thread.submit, run_units)
        dask.scheduler.kill()


def test_a_run_on_two_workers_equals_a_local_one_though_one_is_killed(dask, tmp_path_factory):
    home, started = dask.home, [dask.add_worker(), dask.add_worker()]
    (home / "quick.yaml").write_text(TWO_HORIZONS)
    write_notebook(home, "10_report")
    running = start(home, "run", "quick.yaml", "--output", "out", "--scheduler", dask.address)
    with distributed.Client(dask.address, set_as_default=False) as client:

        def both_are_training():
            busy = list(filter(None, client.processing().values()))
            return len(busy) == 2 and list(home.glob("workers' cache/train_reranker/*.npz"))

        wait_for(both_are_training, running)
    for process in dask.processes:
        listening = (c for c in psutil.Process(process.pid).net_connections() if not c.raddr)
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    started[0].kill()
    done = finish(running)
    assert done.returncode == 0, done.stderr
    scores = pd.read_parquet(home / "out/quick/scores.parquet")
    pd.testing.assert_frame_equal(
        scores, undisturbed_scores(tmp_path_factory.getbasetemp()), check_exact=True
    )
    assert len(list(home.glob("cache/train_reranker/*"))) == 1  # for the query worked by hand
    assert dask.address not in json.dumps(record(home / "out/quick"))


def test_a_dead_workers_unit_goes_to_one_that_joins_later(dask, in_background):
    def unit(number, home=dask.home):
        if number == 1 and not (home / "began").exists():
            (home / "began").touch()
            time.sleep(300)
        (home / "busy").mkdir()  # fails if two threads of the second worker run units at once
        time.sleep(0.05)
        (home / "busy").rmdir()
        return number

    first = dask.add_worker()
    results = in_background([partial(unit, number) for number in range(6)])
    wait_for((dask.home / "began").exists, first)
    first.kill()
    dask.add_worker(threads=3)
    assert results.result(100) == list(range(6))


def test_errors_other_code_and_a_lost_scheduler_are_reported(dask, in_background, monkeypatch):
    def refuse():
        raise WhmError("Not enough history")

    def wait(home=dask.home):
        (home / "began").touch()
        time.sleep(300)

    worker = dask.add_worker()
    with pytest.raises(WhmError, match="Not enough history"):
        in_background([refuse]).result(100)
    with monkeypatch.context() as patch:
        patch.setitem(workers._software(), "the whm_core code", "edited")
        with pytest.raises(WhmError, match="but this run has edited"):
            in_background([int]).result(100)
    results = in_background([wait])
    wait_for((dask.home / "began").exists, worker)
    dask.scheduler.kill()
    with pytest.raises(WhmError, match="has gone away"):
        results.result(100)


def test_a_wrong_address_stops_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WHM_SCHEDULER", "")
    with config.set({"distributed.comm.timeouts.connect": "1s"}), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert main(["run", "demo", "--output", str(tmp_path), "--scheduler", address]) == 2
    assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
