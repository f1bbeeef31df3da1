"""Time each feature through each interface, with its peak memory. Run it on an idle machine.

Each row is a process of its own, with an empty cache. `whm run` is then timed again. Memory is the
largest sampled sum over that process and its children, which overcounts the pages that they share.
"""

import argparse
import fnmatch
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from library_calls import CALLS, SIZES, write_sales
from measuring import memory

from whm_tools.batch.plan import shipped_jobs
from whm_tools.batch.record import commit, hardware, versions

HERE = Path(__file__).parent.resolve()
WHM = shutil.which("whm", path=sysconfig.get_path("scripts")) or "whm"
Command = list[str | Path]


@dataclass(frozen=True)
class Row:
    command: Command
    warm: bool = False  # time it again, with the cache that it filled
    sales: str | None = None  # the size of the sales.csv that it reads
    prints_result: bool = False


def all_rows() -> dict[str, Row]:
    python = sys.executable
    rows = {
        "start/help": Row([WHM, "--help"]),
        "start/import": Row([python, "-c", "import whm_core"]),
        "start/forecaster": Row([python, "-c", "from whm_core import AnalogForecaster"]),
    }
    for size in SIZES:
        for call in CALLS:
            command: Command = [python, HERE / "library_calls.py", call, size]
            rows[f"library/{call}/{size}"] = Row(command, sales=size, prints_result=True)
        rows[f"analyze/{size}"] = Row([WHM, "analyze", "sales.csv", "--horizon", "24"], sales=size)
        for job in shipped_jobs("demo"):
            if (study := job.parameters.study) == "analysis":
                continue
            file, *changes = [job.file] if size == "small" else _large(study, job.file)
            papermill: Command = [python, "-m", "papermill", job.notebook, "out.ipynb"]
            rows[f"papermill/{study}/{size}"] = Row([*papermill, "-f", file, *changes])
            rows[f"run/{study}/{size}"] = Row([WHM, "run", file, *changes], warm=True)
    rows["run/demo"] = Row([WHM, "run", "demo"], warm=True)
    for script in sorted([*HERE.glob("*_speed.py"), *HERE.glob("*_memory.py")]):
        rows[f"side-by-side/{script.stem}"] = Row([python, script], prints_result=True)
    return dict(sorted(rows.items()))


def _large(study: str, demo: Path) -> Command:
    """The demo's settings on the longest benchmark, or on all the stocks."""
    return [demo, "-p", "dataset", "SP500" if study == "finance" else "ETTm2"]


def measure(command: Command, folder: Path) -> tuple[float, int, str]:
    """Seconds, peak bytes and what it printed. Raises CalledProcessError if it fails."""
    environment = os.environ | {"WHM_CACHE_DIR": str(folder / "cache")}
    printed, errors = folder / "stdout.txt", folder / "stderr.txt"
    with printed.open("wb") as stdout, errors.open("wb") as stderr:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=stdout, stderr=stderr)
        while process.poll() is None:
            peak = max(peak, memory(process))
            time.sleep(min(0.1, 0.002 + (time.perf_counter() - started) / 50))
        seconds = time.perf_counter() - started
    if process.returncode:
        reason = errors.read_text(errors="replace").strip().rpartition("\n")[2]
        raise subprocess.CalledProcessError(process.returncode, command, stderr=reason)
    return seconds, peak, printed.read_text(errors="replace")


def report(name: str, row: Row) -> bool:
    """Print a row of a Markdown table, and return whether it ran."""
    with tempfile.TemporaryDirectory() as scratch:
        if row.sales:
            write_sales(Path(scratch, "sales.csv"), row.sales)
        try:
            seconds, peak, printed = measure(row.command, Path(scratch))
            if row.warm:
                printed = f"with a warm cache: {measure(row.command, Path(scratch))[0]:.2f} s"
        except subprocess.CalledProcessError as error:
            print(f"| {name} | | | failed: {error.stderr} |", flush=True)
            return False
    shown = printed if row.prints_result or row.warm else ""
    note = "<br>".join(shown.replace("|", r"\|").splitlines())
    print(f"| {name} | {seconds:.2f} | {peak / 1e6:,.0f} | {note} |", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help='only rows such as "start" or "run/*/small"')
    parser.add_argument("--list", action="store_true", help="name the rows, and run none")
    options = parser.parse_args()
    rows = all_rows()
    names: list[str] = []
    for pattern in options.patterns or ["*"]:
        if not (found := fnmatch.filter(rows, pattern) or fnmatch.filter(rows, f"{pattern}/*")):
            parser.error(f"No row is named {pattern!r}. --list names them all.")
        names += [name for name in found if name not in names]
    if options.list:
        print(*names, sep="\n")
        return 0
    facts = {"commit": commit()} | hardware() | versions()
    print(", ".join(f"{name} {value}" for name, value in facts.items()), end="\n\n")
    print("| Row | Whole process (s) | Peak memory (MB) | Its own figures |\n|---|---|---|---|")
    ran = [report(name, rows[name]) for name in names]
    return 0 if all(ran) else 1


if __name__ == "__main__":
    sys.exit(main())
