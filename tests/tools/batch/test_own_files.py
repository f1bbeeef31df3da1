"""A user's files: as a run's data, and in the folders that runs and reports write to."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from analog_data import sales
from commands import FINISH, contents, record, write_notebook
from in_process import metrics_of

from whm_core import cache
from whm_core.errors import WhmError
from whm_tools.batch import Data, Run, YourData, folders
from whm_tools.batch.cli import main
from whm_tools.batch.plan import plan
from whm_tools.batch.shipped import ROOT

OLD = ROOT / "tests/stored/format_1_outputs.zip"
ANALYZE = ["analyze", "--horizon", "7", "--no-diagnose", "--jobs", "1"]
RUN_NAMES = ["metrics.csv", "seeds.csv", "comparisons.csv", "scores.parquet", "notebook.html"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    for place in ("north", "south"):
        (home / place).mkdir()
        sales(120).rename(place).rename_axis("date").to_csv(home / place / "sales.csv")
    return home


def data(**values):
    return Data.check({"notebook": "01_data"} | values)


def analysis(file, **values):
    return YourData.check({"notebook": "09_your_data", "horizon": 7, "file": file} | values)


def leave(folder, names):
    folders.write_files(folder, dict.fromkeys(names, b"mine"))


def mine(folder):
    return {name for name, content in contents(folder).items() if content == b"mine"}


def test_analyses_keep_other_files_and_each_others_results(home):
    usual = home / "outputs/analysis_sales"
    assert main([*ANALYZE, "north/sales.csv"]) == 0
    leave(usual, RUN_NAMES)
    assert main([*ANALYZE, "south/sales.csv"]) == 0
    assert main([*ANALYZE, "south/../north/sales.csv", "--level", "90"]) == 0
    assert mine(usual) == set(RUN_NAMES)
    north, south = (
        (folder / "forecast.csv").read_text() for folder in folders.run_folders(home / "outputs")
    )
    assert "north" in north and "lo-90" in north and "south" in south


def test_a_notebooks_default_folder_follows_its_file_or_its_settings(home, series, monkeypatch):
    def folder_of(parameters):
        (run := Run(parameters)).finish(series)
        return run.folder.name

    north, south = analysis("north/sales.csv"), analysis("south/sales.csv")
    assert folder_of(north) == "analysis_sales" != (other := folder_of(south))
    assert folder_of(analysis("north/sales.csv", horizon=3)) == "analysis_sales"
    short, long = data(lookback=24), data(lookback=48)
    assert folder_of(short) != folder_of(long) != folder_of(short) == "data_synthetic"

    monkeypatch.chdir(shutil.copytree(home, home.with_name("moved")))
    assert folder_of(analysis("north/sales.csv")) == "analysis_sales"
    shutil.rmtree("outputs/manual/analysis_sales")
    assert folder_of(analysis("south/sales.csv")) == other


def test_other_overrides_or_another_file_get_another_folder(home):
    def folder_of(file, **overrides):
        (job,) = plan([home / file], overrides)
        with folders.drafting(job.own_folder(home / "custom")) as draft:
            folders.move_in(draft, {"status": "finished", "request": job.request})
        return draft.parent.name

    for place in ("north", "south"):
        (home / place / "study.yaml").write_text("notebook: 03_confirmatory_suite")
    assert folder_of("north/study.yaml", k="5") == "study"
    others = [folder_of("north/study.yaml", k="20"), folder_of("north/study.yaml")]
    assert len({"study", *others, folder_of("south/study.yaml", k="5")}) == 4
    (home / "north/study.yaml").write_text("notebook: 03_confirmatory_suite\nmax_epochs: 9")
    assert folder_of("north/study.yaml", k=5, jobs="1") == "study"
    assert folder_of("north/study.yaml", k="20") == others[0]


def test_a_report_never_replaces_a_users_table(home, capsys):
    write_notebook(home, "01_data", FINISH)
    (home / "data.yaml").write_text("notebook: 01_data")
    leave(home / "out", ["tables/runs.csv", "tables/other.csv"])
    assert main(["run", "data.yaml", "--output", "out"]) == 2
    assert "runs.csv is in the way" in capsys.readouterr().err
    assert mine(home / "out") == {"tables/runs.csv", "tables/other.csv"}
    assert record(home / "out/data")["status"] == "finished"
    executed = json.loads((home / "out/data/notebook.ipynb").read_bytes())
    again = executed["metadata"]["papermill"]["parameters"]["output_dir"]
    assert Path(again) == home / "out/data"  # and not a draft, which the next run would discard


@pytest.mark.parametrize("obstacle", ["figures", "figures/a.png", "figures/a.png/b", "run.json"])
def test_whatever_is_in_the_way_stays(home, series, obstacle):
    leave(home / "out", [obstacle])
    with pytest.raises(WhmError, match=r"in the way|not ours"):
        Run(data(output_dir="out")).finish(series, files={"figures/a.png": b""})
    assert contents(home / "out") == {obstacle: b"mine"}


@pytest.mark.parametrize("by_a_command", [False, True])
def test_a_further_file_in_the_way_stops_a_notebook_at_its_start(home, monkeypatch, by_a_command):
    leave(home / "out", ["leaderboard.csv"])
    monkeypatch.setenv(folders.DRAFT_VARIABLE, "out/draft" * by_a_command)
    with pytest.raises(WhmError, match="in the way"):
        Run(data(output_dir="out"), ["leaderboard.csv"])


def test_a_folder_that_only_looks_like_a_failure_stays(home, series):
    leave(home / "out.failed", ["run.json", "notebook.ipynb"])
    Run(data(output_dir="out")).finish(series)
    assert mine(home / "out.failed") == {"run.json", "notebook.ipynb"}


def test_a_record_that_lists_a_file_outside_its_folder_is_refused(home):
    (home / "out").mkdir()
    folders.write_record(home / "out", {"status": "finished", "files": ["../north/sales.csv"]})
    with pytest.raises(WhmError, match="damaged"):
        Run(data(output_dir="out"))


def test_a_run_does_not_replace_its_own_input(home, series):
    Run(analysis("north/sales.csv", output_dir="out")).finish(series, files={"forecast.csv": b""})
    with pytest.raises(WhmError, match="would replace"):
        Run(analysis("out/forecast.csv", output_dir="out"))


@pytest.fixture
def old(home):
    """What release 0.1.0 wrote for `whm run quick.yaml broken.yaml -p k 5` and `whm analyze`.

    Figures, exports, styles and most scores were emptied, to keep it small.
    """
    zipfile.ZipFile(OLD).extractall(home / "outputs")
    return home / "outputs"


def test_every_file_of_an_old_folder_is_known_and_no_other(old):
    written = set(contents(old))
    leave(old / "analysis_sales", RUN_NAMES)
    leave(old / "custom", ["tables/mine.csv", "quick/figures/mine.png", "broken.failed/seeds.csv"])
    listed = {f"custom/{name}" for name in folders.recorded_files(old / "custom", folders.REPORT)}
    for folder in (*folders.run_folders(old), *folders.run_folders(old / "custom")):
        names = ["run.json", *folders.recorded_files(folder)]
        listed |= {(folder / name).relative_to(old).as_posix() for name in names}
    assert listed == written


def test_an_old_folder_is_replaced_by_the_same_run_and_by_no_other(old, home, series):
    (home / "quick.yaml").write_text(
        "notebook: 03_confirmatory_suite\nmax_epochs: 1\npool_size: 20\nseeds: [0]\nhorizons: [12]"
    )
    same, other = (plan([home / "quick.yaml"], {"k": k})[0] for k in (5, 6))
    assert same.own_folder(old / "custom").name == "quick" != other.own_folder(old / "custom").name
    earlier = record(old / "analysis_sales")
    earlier["parameters"]["file"] = str(home / "north/sales.csv")
    assert analysis("north/sales.csv").is_same(earlier)
    assert not analysis("south/sales.csv").is_same(earlier)

    leave(old / "custom", kept := {"tables/mine.csv", "quick/seeds.csv"})
    with folders.drafting(old / "custom/quick") as draft:
        folders.write_files(draft, {"notebook.ipynb": b""})
        folders.move_in(draft, {"status": "finished"})
    folders.write_report(old / "custom", {"index.md": b""})
    left = {name for name in contents(old / "custom") if not name.startswith("broken.failed")}
    assert left == kept | {"index.md", folders.REPORT, "quick/run.json", "quick/notebook.ipynb"}


def test_a_link_keeps_its_folder_wherever_it_leads(home, series):
    (link := home / "latest").symlink_to("north")
    tonight = analysis("latest/sales.csv")
    assert tonight.is_same({"parameters": {"file": str(home / "north/sales.csv")}})  # format 1
    (first := Run(tonight)).finish(series)
    link.unlink()
    link.symlink_to("south")
    assert Run(analysis("latest/sales.csv")).folder == first.folder


def test_the_reference_lists_each_of_its_files():
    reference = ROOT / "outputs/reference"
    listed = {reference / name for name in folders.recorded_files(reference, folders.REPORT)}
    listed.add(reference / "scoreboard/scores.csv")  # from `make scoreboard`, and not from a run
    for folder in folders.run_folders(reference):
        listed |= {folder / name for name in ("run.json", *folders.recorded_files(folder))}
    assert listed == {path for path in reference.rglob("[!.]*") if path.is_file()}


def test_paths_are_relative_to_where_they_are_written(home):
    (home / "north/rules.py").touch()
    (file := home / "north/study.yaml").write_text(
        "notebook: 08_your_retriever\nmethods: rules.py\n"
        "datasets: [exchange, sales.csv, ../south/sales.csv]\ngrid: {tail: {rate: [1e-3, 2], n: 4}}"
    )
    given = plan([file], {})[0].parameters
    north, south = (str(home / place / "sales.csv") for place in ("north", "south"))
    assert given.all_datasets == ["Exchange", north, south]
    assert given.methods == str(home / "north/rules.py")
    assert given.grid == {"tail": {"rate": [0.001, 2], "n": [4]}}
    assert [Run(given).load(one).name for one in (north, south)] == given.recorded()["datasets"][1:]
    assert plan([file], {"datasets": "south/sales.csv"})[0].parameters.all_datasets == [south]
    with pytest.raises(WhmError, match=r"There is no file 'sales\.csv' in"):
        plan([file], {"datasets": "[sales.csv]"})


def test_a_backbones_file_is_relative_to_the_parameter_file(home):
    (home / "north/mine.py").touch()
    (file := home / "north/a.yaml").write_text("notebook: 09_your_data\nbackbone: mine.py:drift")
    assert plan([file], {})[0].parameters.backbone == f"{home / 'north/mine.py'}:drift"
    for name in ("amazon/chronos-2", "statsforecast.models:AutoETS"):
        assert plan([file], {"backbone": name})[0].parameters.backbone == name
    with pytest.raises(WhmError, match=r"There is no file 'mine\.py'"):
        plan([file], {"backbone": "mine.py:drift"})


@pytest.mark.parametrize("name", ["Exchange.csv", "a b;c.csv", "店" * 80 + ".csv"])
def test_a_file_is_never_a_benchmark_and_has_a_safe_folder(home, name):
    shutil.copy("north/sales.csv", name)
    run = Run(data(dataset=name))
    run.finish(series := run.load())
    assert (series.name, series.channels, len(series.values)) == (name, ("north",), 120)
    assert run.folder.parent == home / "outputs/manual" and run.folder.name.isidentifier()
    assert (record(run.folder)["shipped_as"], record(run.folder)["data"]["origin"]) == (
        None,
        "user",
    )


@pytest.mark.parametrize("asked", [False, True])
def test_a_study_caches_nothing_of_a_file_unless_it_asks(home, monkeypatch, asked):
    monkeypatch.setenv("WHM_CACHE_DIR", str(home / "cache"))
    sales(3000).rename_axis("date").to_csv("long.csv")
    given = {"dataset": "long.csv", "cache": asked, "holdout": "validation", "lookback": 24}
    metrics = metrics_of("03_confirmatory_suite", given, home / "out")
    assert set(metrics["dataset"]) == {"long.csv_validation"}
    assert bool(cache.stored_files()) == asked


def test_a_benchmark_is_cached_beside_a_file(home):
    run = Run(data(dataset="north/sales.csv"))
    with run.caching("Exchange"):
        assert cache.cache_mode() == "use"
    with run.caching(str(home / "north/sales.csv")):
        assert cache.cache_mode() == "off"
    assert cache.cache_mode() == "off"
