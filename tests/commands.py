"""Running `whm` as a user would, and the faults that can befall it."""

import contextlib
import functools
import json
import os
import subprocess
import sys
import time

import nbformat
import pandas as pd
import psutil
import pytest

from whm_tools.batch.shipped import NOTEBOOKS

QUICK = "notebook: 03_confirmatory_suite\nmax_epochs: 1\npool_size: 20\n"
TWO_HORIZONS = QUICK + "horizons: [12, 24]\n"
FINISH = """from whm_tools.batch import Run
Run(params).finish(Run(params).load())"""
# Tests that run in the background inherit an order to ignore Ctrl-C.
_WHM = """import signal, sys, whm_tools.batch.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(whm_tools.batch.cli.main())"""


def start(home, *arguments, **options):
    """Start `whm` in a folder, with that folder's own cache."""
    return subprocess.Popen(
        [sys.executable, "-c", _WHM, *arguments],
        cwd=home,
        env=os.environ | {"WHM_CACHE_DIR": str(home / "cache"), "PYTHONUTF8": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        **options,
    )


def papermill(home, *arguments, notebook=NOTEBOOKS / "03_confirmatory_suite.ipynb"):
    command = ["papermill", notebook, "out.ipynb", *arguments]
    return subprocess.run(
        [sys.executable, "-m", *command],
        cwd=home,
        env=os.environ | {"WHM_CACHE_DIR": str(home / "cache")},
        capture_output=True,
        text=True,
    )


@functools.cache
def undisturbed_scores(scratch):
    """From plain papermill, with one process and an empty cache."""
    (home := scratch / "undisturbed").mkdir()
    (home / "quick.yaml").write_text(QUICK)
    options = ["-f", "quick.yaml", "-p", "horizons", "[12,24]", "-p", "jobs", "1"]
    done = papermill(home, *options, "-p", "output_dir", "runs/h=24")
    assert done.returncode == 0, done.stderr
    return pd.read_parquet(home / "runs/h=24/scores.parquet")


def write_notebook(home, name, *cells):
    """A user's copy of a notebook, with its parameters and then these cells alone."""
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    kept = [cell for cell in notebook.cells if cell.cell_type == "code"][:2]
    notebook.cells = [*kept, *map(nbformat.v4.new_code_cell, cells)]
    (home / "notebooks").mkdir(exist_ok=True, parents=True)
    nbformat.write(notebook, home / f"notebooks/{name}.ipynb")


def edit(path, old, new):
    """Change a notebook or a parameter file, and save it."""
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def finish(process):
    stdout, stderr = process.communicate(timeout=300)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def wait_for(condition, process):
    """The condition's first true value, which must come while the process runs."""
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert process.poll() is None, finish(process).stderr
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def survivors(processes):
    """Those that have not ended within ten seconds."""

    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 10
    while (left := list(filter(alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return left


def record(folder):
    return json.loads((folder / "run.json").read_bytes())


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@contextlib.contextmanager
def full_disk(room):
    """Writes really fail beyond `room` bytes of a file, here and in processes started here."""
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
