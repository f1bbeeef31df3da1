"""`whm run`, plain papermill and `make publish`, used as a user would use them."""

import shutil
import signal
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
from commands import (
    QUICK,
    TWO_HORIZONS,
    finish,
    papermill,
    record,
    start,
    survivors,
    undisturbed_scores,
    wait_for,
)
from PIL import Image

from whm_core.errors import WhmError
from whm_tools.batch import folders, publish
from whm_tools.batch.cli import main
from whm_tools.batch.plan import parameter_files, plan, too_heavy
from whm_tools.batch.shipped import PARAMS, shipped_as

DEMO = str(PARAMS / "demo/confirmatory_synthetic.yaml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "sead", "1"], "no parameter 'sead'. Did you mean 'seeds'?"),
        (["-p", "horizons", "24"], 'such as "[24, 48]"'),
        (["-p", "horizons", "[24, 24]"], "only once"),
        (["-p", "horizons", "[0]"], "greater than 0"),
        (["-p", "max_epochs", "true"], "valid integer"),
        (["-p", "cross_channel", "maybe"], "valid boolean"),
        (["-p", "dataset", "sollar"], "Did you mean 'Solar'?"),
        (["-p", "k", "101"], "cannot be more than pool_size"),
        (["-p", "output_dir", "x"], "Use --output"),
        (["--jobs", "0"], "greater than 0"),
        (["papr"], "Did you mean 'paper'?"),
        (["--output", "outputs/reference"], "Only `make publish`"),
    ],
)
def test_a_bad_argument_stops_before_any_work(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["run", DEMO, *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dataset: Solar", "must name its notebook"),
        ("notebook: 03_confirmatory", "Did you mean '03_confirmatory_suite'"),
        (
            QUICK + "horizon: 24",
            r"mine\.yaml: There is no parameter 'horizon'. Did you mean 'horizons'",
        ),
        (QUICK + "seeds: [0", "not valid YAML"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(WhmError, match=message):
        plan([tmp_path / "mine.yaml"], {})


def test_overrides_are_converted_and_go_to_the_notebooks_that_have_them():
    overrides = {"horizons": "[5,36]", "keep_sentinels": "false"}
    data, *studies, analysis = (j.parameters for j in plan(parameter_files(["demo"]), overrides))
    assert not hasattr(data, "keep_sentinels") and not hasattr(analysis, "horizons")
    assert all(study.horizons == [5, 36] for study in studies)
    assert studies[0].keep_sentinels is False


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ({}, True),
        ({"horizons": "[24]", "jobs": 1}, True),
        ({"seeds": "[0]"}, False),
        ({"k": 5}, False),
    ],
)
def test_only_unchanged_settings_count_as_the_papers(override, expected):
    (job,) = plan([PARAMS / "paper/confirmatory_solar.yaml"], override)
    assert shipped_as(job.parameters.recorded()) == (
        "paper/confirmatory_solar" if expected else None
    )


@pytest.mark.parametrize(
    "own",
    [
        "index.md",
        "index.html",
        "confirmatory_synthetic/metrics.csv",
        "confirmatory_synthetic/notebook.ipynb",
        "confirmatory_synthetic/notebook.html",
    ],
)
def test_a_users_file_in_the_way_stops_the_run(tmp_path, capsys, own):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).write_text("mine")
    assert main(["run", DEMO, "--output", str(tmp_path)]) == 2
    assert "is in the way" in capsys.readouterr().err
    assert (tmp_path / own).read_text() == "mine"


def test_a_heavy_file_runs_only_when_named_or_on_a_gpu(monkeypatch):
    jobs = plan(parameter_files(["paper"]), {})
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    marked = {f.stem for f in PARAMS.glob("paper/*.yaml") if b"\nheavy: true" in f.read_bytes()}
    assert "finance_sp500_complete" in marked
    assert {job.name for job in too_heavy(jobs, ["paper"])} == marked
    left = too_heavy(jobs, ["params/paper/finance_sp500_complete.yaml"])
    assert {job.name for job in left} == marked - {"finance_sp500_complete"}
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert too_heavy(jobs, ["paper"]) == []


def test_tickers_stay_text():
    (job,) = plan([PARAMS / "paper/finance_sp500.yaml"], {"tickers": "[ON, NO, 0700]"})
    assert job.parameters.tickers == ["ON", "NO", "0700"]


def test_plain_papermill_stops_on_a_misspelt_parameter(tmp_path):
    done = papermill(tmp_path, "-p", "sead", "1")
    assert done.returncode != 0
    assert "Did you mean 'seeds'?" in done.stderr
    assert not (tmp_path / "outputs").exists()


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """A run that is interrupted in training, then killed, then repeated beside one that fails."""
    home = tmp_path_factory.mktemp("batch") / "étude {1} h=24"
    home.mkdir()
    (home / "a_broken.yaml").write_text(QUICK + "horizons: [5000]")
    (home / "quick.yaml").write_text(TWO_HORIZONS)
    output = ["--output", "out", "--jobs", "2"]

    def stop_in_training(how, *arguments):
        before = models(home)
        running = start(home, "run", "quick.yaml", *output, *arguments)
        wait_for(lambda: models(home).keys() - before, running)
        children = psutil.Process(running.pid).children(recursive=True)
        assert len(children) >= 3  # a kernel and two workers
        running.send_signal(how)
        return {
            "survivors": survivors(children),
            "done": finish(running),
            "left": [path for path in home.glob("out/**/*") if path.is_file()],
            "finished": folders.run_folders(home / "out"),
            "models": models(home),
        }

    stops = {}
    if sys.platform != "win32":  # where Ctrl-C cannot be sent to one process
        stops["interrupted"] = stop_in_training(signal.SIGINT, "-p", "horizons", "[12]")
    stops["killed"] = stop_in_training(getattr(signal, "SIGKILL", signal.SIGTERM))
    return home, finish(start(home, "run", ".", *output)), stops


def models(home):
    return {path: path.stat().st_mtime_ns for path in home.glob("cache/train_reranker/*.npz")}


def test_a_stopped_run_leaves_no_result_or_process_and_resumes(batch, tmp_path_factory):
    home, _, stops = batch
    for stop in stops.values():
        assert stop["finished"] == stop["survivors"] == []
        assert stop["models"].items() <= models(home).items()
    resumed = pd.read_parquet(home / "out/quick/scores.parquet")
    pd.testing.assert_frame_equal(
        resumed, undisturbed_scores(tmp_path_factory.getbasetemp()), check_exact=True
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_ctrl_c_ends_quietly_and_leaves_no_draft(batch):
    stop = batch[2]["interrupted"]
    assert (stop["done"].returncode, stop["left"]) == (130, [])
    assert stop["done"].stderr.endswith("The same command resumes from what is finished.\n")
    assert "Traceback" not in stop["done"].stderr


def test_a_failure_is_named_and_the_rest_carry_on(batch):
    home, done, _ = batch
    assert done.returncode == 1
    cell = record(home / "out/a_broken.failed")["cell"]
    assert f"a_broken failed, at cell {cell} of 03_confirmatory_suite.ipynb" in done.stderr
    assert "horizon 5000" in done.stderr
    assert "Traceback" not in done.stderr
    assert str(home / "out/index.html") in done.stdout
    assert (home / "out/a_broken.failed/notebook.ipynb").exists()
    assert f"failed in cell {cell}" in (home / "out/index.html").read_text()


def test_a_run_leaves_what_the_docs_say(batch):
    folder = batch[0] / "out/quick"
    files = "notebook.ipynb notebook.html figures scores.parquet run.json"
    files += " seeds.csv comparisons.csv metrics.csv"
    assert {path.name for path in folder.iterdir()} == set(files.split())
    assert (
        (folder / "metrics.csv")
        .read_text()
        .startswith("dataset,horizon,method,variant,metric,value\n")
    )
    assert record(folder)["parameters"]["horizons"] == [12, 24]
    assert record(folder)["data"]["origin"] == "synthetic"
    assert "batch" not in (folder / "run.json").read_text()


@pytest.fixture
def finished(batch, tmp_path):
    return shutil.copytree(batch[0] / "out/quick", tmp_path / "out/quick")


def test_a_failed_rerun_keeps_the_earlier_result_but_out_of_the_report(finished, tmp_path):
    before = (finished / "metrics.csv").read_bytes()
    (tmp_path / "quick.yaml").write_text(QUICK + "horizons: [5000]")
    assert main(["run", str(tmp_path / "quick.yaml"), "--output", str(finished.parent)]) == 1
    assert (finished / "metrics.csv").read_bytes() == before
    assert not (finished.parent / "tables/table_1.csv").exists()


def test_replacing_a_run_keeps_the_users_own_files(finished):
    (finished / "notes.txt").write_text("mine")
    (finished / "figures/mine.png").write_text("mine")
    with folders.drafting(finished) as draft:
        (draft / "notebook.ipynb").write_text("new")
        folders.move_in(draft, {"status": "finished"})
    left = {path.name for path in finished.rglob("*") if path.is_file()}
    assert left == {"notes.txt", "mine.png", "notebook.ipynb", "run.json"}


@pytest.mark.parametrize(
    ("change", "published"),
    [({}, True), ({"commit": "a" * 40 + "-modified"}, False), ({"shipped_as": None}, False)],
)
def test_only_shipped_settings_from_committed_code_are_published(
    finished, tmp_path, monkeypatch, change, published
):
    good = {"commit": "a" * 40, "shipped_as": "reduced/quick"}
    folders.write_record(finished, record(finished) | good | change)
    monkeypatch.setattr(publish, "build_report", lambda folder: None)
    publish.publish([finished.parent], tmp_path / "reference")
    expected = {"metrics.csv", "seeds.csv", "comparisons.csv", "run.json", "figures"}
    assert {path.name for path in tmp_path.glob("reference/quick/*")} == (
        expected if published else set()
    )


def test_publishing_compacts_a_runs_own_figures_and_touches_no_other(finished, monkeypatch):
    def pixels(path):
        with Image.open(path) as picture:
            return np.asarray(picture.convert("RGB"), int)

    good = {"commit": "a" * 40, "shipped_as": "reduced/quick"}
    folders.write_record(finished, record(finished) | good)
    (failed := finished.with_name("absent.failed")).mkdir()
    folders.write_record(failed, {"status": "failed", "cell": 5, "error": "DataUnavailable"})
    source = finished / next(name for name in record(finished)["files"] if name.endswith(".png"))
    (reference := finished.parent.with_name("reference")).mkdir()
    shutil.copy(source, reference / "mine.png")
    shutil.copy(source, finished / "figures/private.png")
    monkeypatch.setattr(publish, "build_report", lambda folder: None)
    publish.publish([finished.parent], reference)

    assert {path.name for path in reference.iterdir()} == {"quick", "mine.png"}
    assert (reference / "mine.png").read_bytes() == source.read_bytes()
    assert not (reference / "quick/figures/private.png").exists()
    copy = reference / "quick/figures" / source.name
    assert copy.stat().st_size < source.stat().st_size / 2
    assert np.abs(pixels(copy) - pixels(source)).mean() < 1
    assert (pixels(copy)[(pixels(source) == 255).all(axis=2)] == 255).all()  # paper stays white
