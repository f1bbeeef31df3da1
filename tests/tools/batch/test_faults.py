"""Kills, full disks and other runs, at the moments when a run's folder is written."""

import contextlib
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from commands import FINISH, contents, finish, full_disk, record, start, wait_for, write_notebook
from matplotlib.figure import Figure

from whm_core.data.download import data_dirs, download_dir
from whm_core.errors import WhmError
from whm_tools.batch import folders
from whm_tools.batch.cli import main
from whm_tools.batch.folders import locked
from whm_tools.batch.parameters import Data
from whm_tools.batch.record import Run


class Killed(BaseException):
    pass


def write_run(folder, text, *names):
    with folders.drafting(folder) as draft:
        (draft / "figures").mkdir()
        for name in (*names, f"figures/{text}.png", "figures/both.png"):
            (draft / name).write_text(text)
        folders.move_in(draft, {"status": "finished", "age": text})


def kill_at(step, patch):
    """From that step on, nothing is renamed or removed, so nothing is tidied up either."""
    steps = itertools.count()

    def mortal(change):
        def attempt(*args, **kwargs):
            if next(steps) >= step:
                raise Killed
            return change(*args, **kwargs)

        return attempt

    for name in ("rename", "replace", "unlink", "rmdir"):
        patch.setattr(os, name, mortal(getattr(os, name)))
    patch.setattr(folders, "locked", lambda folder: open(os.devnull))  # noqa: PTH123, SIM115


@pytest.mark.parametrize(
    "next_comer", [folders.check_free, lambda f: folders.run_folders(f.parent)]
)
def test_a_kill_at_any_step_leaves_the_old_run_or_the_new_one_whole(tmp_path, next_comer):
    def visible(folder):
        return {name: text for name, text in contents(folder).items() if name[0] != "."}

    write_run(tmp_path / "old/run", "old", "metrics.csv", "seeds.csv")
    (tmp_path / "old/run/notes.txt").write_text("mine")
    write_run(shutil.copytree(tmp_path / "old", tmp_path / "new") / "run", "new", "metrics.csv")
    whole = {name: visible(tmp_path / name / "run") for name in ("old", "new")}
    assert "notes.txt" in whole["new"] and "seeds.csv" not in whole["new"]
    outcomes = []
    for step in itertools.count():
        folder = shutil.copytree(tmp_path / "old", tmp_path / str(step)) / "run"
        try:
            with pytest.MonkeyPatch.context() as patch:
                kill_at(step, patch)
                write_run(folder, "new", "metrics.csv")
            break
        except Killed:
            pass
        if (folder / "run.json").exists():
            assert visible(folder) == whole[record(folder)["age"]]
        next_comer(folder)
        outcomes.append(record(folder)["age"])
        assert visible(folder) == whole[outcomes[-1]]
        write_run(folder, "new", "metrics.csv")
        assert contents(folder) == whole["new"]
    assert outcomes[0] == "old" and outcomes.count("new") > 10


def test_a_kill_while_a_report_is_written_blocks_no_later_one(tmp_path):
    for step in itertools.count():
        folders.write_report(tmp_path, {"index.md": b"old", "tables/old.csv": b"old"})
        (tmp_path / "tables/mine.csv").write_text("mine")
        assert contents(tmp_path).keys() == {
            *("index.md", "tables/old.csv", "tables/mine.csv", folders.REPORT)
        }
        with contextlib.suppress(Killed), pytest.MonkeyPatch.context() as patch:
            kill_at(step, patch)
            folders.write_report(tmp_path, {"index.md": b"new", "tables/new.csv": b"new"})
            break
    assert step > 5


def test_a_full_disk_at_a_notebooks_end_keeps_the_earlier_run(tmp_path, series):
    run = Run(Data(notebook="01_data", dataset="synthetic", output_dir=str(tmp_path)))
    run.figure("empty", Figure(figsize=(1, 1)), "Nothing")
    run.finish(series, metrics=pd.DataFrame({"value": [1]}))
    before = contents(tmp_path)
    with pytest.raises(OSError, match="too large"), full_disk(20_000):
        run.finish(series, metrics=pd.DataFrame({"value": range(20_000)}))
    assert contents(tmp_path) == before


def test_one_writer_holds_a_folder_at_a_time(tmp_path):
    (counter := tmp_path / "count").write_text("0")

    def add(_):
        with locked(tmp_path):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(add, range(300)))
    assert contents(tmp_path) == {"count": b"300"}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A folder with one finished run, a report of it, and a parameter file to repeat it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.yaml").write_text("notebook: 01_data")
    write_run(tmp_path / "out/data", "finished", "metrics.csv")
    folders.write_report(tmp_path / "out", {"index.html": b"old"})
    write_notebook(tmp_path, "10_report")
    return tmp_path


def test_a_full_disk_stops_the_command_clearly_and_keeps_the_earlier_run(home):
    write_notebook(home, "01_data", FINISH)
    before = contents(home / "out")
    with full_disk(100_000):  # too little for notebook.html
        running = start(home, "run", "data.yaml", "--output", "out")
    done = finish(running)
    assert done.returncode == 2
    assert "too large" in done.stderr and "Traceback" not in done.stderr
    assert contents(home / "out") == before


@pytest.mark.parametrize(
    ("cell", "error"), [("import os; os._exit(1)", "DeadKernel"), ("pass", "NoResult")]
)
def test_a_notebook_that_ends_without_a_result_has_failed(home, cell, error):
    write_notebook(home, "01_data", cell)
    write_notebook(home, "10_report", "1 / 0")
    before = contents(home / "out/data")
    assert main(["run", "data.yaml", "--output", "out"]) == 1
    assert record(home / "out/data.failed")["error"] == error
    assert contents(home / "out/data") == before
    assert not (home / "out/index.html").exists()


@pytest.mark.parametrize("output", [("--output", "out"), ()], ids=["chosen", "default"])
def test_two_runs_into_one_folder_take_turns(home, output):
    hold = """import pathlib, time
pathlib.Path(f"began {params.dataset}").touch()
while not pathlib.Path("go").exists(): time.sleep(0.02)"""
    write_notebook(home, "01_data", hold, FINISH)
    arguments = "run", "data.yaml", *output, "-p", "dataset"
    first = start(home, *arguments, "synthetic")
    try:
        wait_for((home / "began synthetic").exists, first)
        second = start(home, *arguments, "synthetic_walk")
        assert any(line.startswith("Waiting for another run") for line in second.stderr)
        assert not (home / "began synthetic_walk").exists()
    finally:
        (home / "go").touch()
    assert [finish(running).returncode for running in (first, second)] == [0, 0]
    runs = folders.run_folders(home / ("out" if output else "outputs/custom"))
    kept = [record(folder)["parameters"]["dataset"] for folder in runs]
    assert kept == (["synthetic_walk"] if output else ["synthetic", "synthetic_walk"])
    assert contents(runs[0]).keys() == {"notebook.ipynb", "notebook.html", "run.json"}


@pytest.mark.parametrize("read_only", [".", "data", "data/ETT"])
def test_downloads_avoid_a_data_folder_that_is_read_only_at_any_level(
    tmp_path, monkeypatch, read_only
):
    (closed := tmp_path / read_only).mkdir(parents=True, exist_ok=True)
    monkeypatch.setenv("WHM_DATA_DIR", str(tmp_path / "data"))
    assert download_dir("ETT/a.csv") == tmp_path / "data"
    monkeypatch.setattr(os, "access", lambda path, mode: path != closed)  # root ignores modes
    assert download_dir("ETT/a.csv") == data_dirs()[1]


def test_a_runs_further_files_go_with_it_and_never_replace_a_users(tmp_path, series):
    run = Run(Data(notebook="01_data", dataset="synthetic", output_dir=str(tmp_path)))
    run.finish(series, files={"a.csv": b"old", "b.csv": b"old"})
    run.finish(series, files={"a.csv": b"new"})
    assert contents(tmp_path).keys() == {"a.csv", "run.json"}
    (tmp_path / "b.csv").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(WhmError, match=r"b\.csv is in the way"):
        run.finish(series, files={"a.csv": b"newer", "b.csv": b"newer"})
    assert contents(tmp_path) == before
