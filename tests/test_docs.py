import re
import sys

import dask
import dask_jobqueue  # noqa: F401 (it loads the settings that a test changes)
import pytest

from whm_core.data.prices.market import read_prices
from whm_tools.batch.shipped import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    namespace = {}
    exec("\n".join(blocks), namespace)
    return namespace


def test_the_retriever_pages_examples_run():
    assert set(run_examples("docs/your-retriever.md")["scores"]["variant"]) == {"ridge"}


def test_the_pfrp_pages_example_runs():
    assert run_examples("docs/pfrp.md")["forecast"].shape == (8, 24)


def test_the_price_pages_file_is_read(tmp_path):
    (text,) = re.findall(r"```csv\n(.*?)```", (ROOT / "docs/prices.md").read_text("utf-8"), re.S)
    (tmp_path / "prices.csv").write_text(text)
    assert sorted(read_prices(tmp_path / "prices.csv")["adj_close"]) == [12.5, 41.2, 300.1]


_STAND_INS = {
    "sbatch": 'cp "$1" "$JOBS/$$.job"; echo "Submitted batch job $$"',
    "scancel": "",
    "whm": 'echo "$@" > "$JOBS/whm"; for _ in $(seq 300); do\n'
    '[ "$(ls "$JOBS"/*.job | wc -l)" -eq 4 ] && exit; sleep 0.1; done; exit 1',
}


@pytest.mark.skipif(sys.platform == "win32", reason="SLURM's commands are stood in for by scripts")
def test_the_slurm_example_submits_single_threaded_workers(tmp_path, monkeypatch):
    (commands := tmp_path / "bin").mkdir()
    for name, script in _STAND_INS.items():
        (commands / name).write_text(f"#!/bin/sh\n{script}\n")
        (commands / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(commands), prepend=":")
    monkeypatch.setenv("JOBS", str(tmp_path))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with dask.config.set({"jobqueue.slurm.scheduler-options": loopback}):
        run_examples("docs/cluster.md")
    *command, address = (tmp_path / "whm").read_text().split()
    assert command == ["run", "paper", "--scheduler"]
    jobs = [path.read_text() for path in tmp_path.glob("*.job")]
    assert len(jobs) == 4
    assert all(address in job and "--nthreads 1 " in job for job in jobs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_parameter_files_exist(page):
    text = page.read_text("utf-8")
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    files = [ROOT / path for path in re.findall(r"params/\w+/\w+\.yaml", text)]
    assert [path for path in (*links, *files) if not path.exists()] == []
