"""A notebook that was edited and saved neither steers a command nor passes for the paper's."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from analog_data import sales
from commands import FINISH, edit, finish, papermill, record, start, write_notebook

from whm_tools.batch import folders, shipped
from whm_tools.batch.plan import plan
from whm_tools.batch.publish import current_seal

DATA = "notebooks/01_data.ipynb"


def test_the_seal_is_that_of_the_notebooks_and_parameter_files():
    assert shipped.seal() == current_seal(), "If you meant to change them, run `make seal`."


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A checkout, where the notebooks that JupyterLab saves are the shipped ones."""
    for part in ("whm_core", "whm_tools", "notebooks", "params"):
        shutil.copytree(shipped.ROOT / part, tmp_path / part)
    write_notebook(tmp_path, "10_report")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return tmp_path


CONFIRMATORY = "notebooks/03_confirmatory_suite.ipynb"
EXCHANGE = "params/paper/confirmatory_exchange.yaml"


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        (CONFIRMATORY, '"k = 10', '"k = 3', "10 ('k',) None"),
        (CONFIRMATORY, "max_epochs = 3", "max_epochs = 1", "10 () None"),
        (CONFIRMATORY, "Run(params)", "Run(params); k = 3", "10 () its notebook's code was edited"),
        (EXCHANGE, "max_epochs: 30", "k: 3", "3 () it has other values of k, max_epochs"),
    ],
)
def test_in_a_checkout_a_shipped_file_keeps_its_settings_or_is_not_judged(
    checkout, file, old, new, expected
):
    edit(checkout / file, old, new)
    code = f"""from whm_tools.batch.plan import parameter_files, plan
(job,) = plan(parameter_files(["{EXCHANGE}"]), {{}})
print(job.parameters.k, job.unheeded, job.why_not_judged(), end="")"""
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=checkout, text=True) == expected
    )


def test_a_copy_takes_its_saved_defaults_and_is_then_not_judged(tmp_path):
    shipped.copy_to(tmp_path)
    assert plan([tmp_path / EXCHANGE], {})[0].why_not_judged() is None
    edit(tmp_path / CONFIRMATORY, '"k = 10', '"k = 3')
    (job,) = plan([tmp_path / EXCHANGE], {})
    assert (job.parameters.k, job.why_not_judged()) == (3, "it has other values of k")


def test_only_the_sealed_settings_and_code_are_recorded_as_shipped(checkout):
    def made(folder):
        found = record(checkout / "outputs" / folder)
        return found["parameters"]["dataset"], found["shipped_as"]

    edit(checkout / DATA, "output_dir = None", "lookback = 48\\noutput_dir = None")
    assert papermill(checkout, notebook=DATA).returncode == 0
    assert made("manual/data_synthetic") == ("synthetic", None)
    edit(checkout / DATA, "lookback = 48\\n", "dataset = 'synthetic_walk'\\n")
    done = finish(start(checkout, "run", "params/demo/data_synthetic.yaml"))
    assert done.returncode == 0, done.stderr
    assert made("demo/data_synthetic") == ("synthetic", "demo/data_synthetic")
    # Plain papermill does not say which file it runs.
    edit(shutil.copyfile(checkout / DATA, checkout / "mine.ipynb"), "run.finish(", "0; run.finish(")
    options = "-p", "dataset", "synthetic", "-p", "output_dir", "outputs/edited"
    assert papermill(checkout, *options, notebook="mine.ipynb").returncode == 0
    assert made("edited") == ("synthetic", None)


@pytest.mark.parametrize(("k", "judged"), [(10, True), (3, False)])
def test_an_old_run_that_a_saved_notebook_steered_is_no_longer_judged(tmp_path, k, judged):
    name = "paper/confirmatory_exchange"
    old = {"format": 1, "status": "finished", "shipped_as": name}
    settings = {"notebook": "03_confirmatory_suite", "dataset": "Exchange", "k": k}
    (tmp_path / "run.json").write_text(json.dumps(old | {"parameters": settings}))
    assert folders.read_record(tmp_path)["shipped_as"] == (name if judged else None)


def test_each_run_of_the_reference_keeps_its_standing():
    runs = map(folders.read_record, folders.run_folders(shipped.ROOT / "outputs/reference"))
    assert all(run["shipped_as"] for run in runs if run["status"] == "finished")


def test_a_kernels_history_must_be_the_sealed_cells_from_the_top(monkeypatch):
    first, cells = 'notebook = "x"\nk = 10', ["check()", "STEPS = 4", "fit()", "finish()", "end()"]
    monkeypatch.setattr(shipped, "seal", lambda: {"code": {"x": shipped.code_digests(cells)}})
    check, steps, fit, done, _ = cells

    def judged(*history):
        return shipped.ran_as_sealed("x", ["", first, *history])

    assert judged(check, steps, fit, done)
    assert judged("# Parameters\nk = 3\n", *cells, check, steps, fit, fit, done)
    assert not judged(check, "STEPS = 5", fit, done)
    assert not judged(check, fit, done)
    assert not judged(*cells, first, check, done)  # the results are of earlier settings
    assert not judged("library.TEMPERATURE = 1", check, steps, fit, done)
    assert not judged(f"{first}\nlibrary.TEMPERATURE = 1", check, steps, fit, done)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_saved_analysis_has_its_files_folder_and_does_not_steer_the_command(checkout):
    (data := sales(150)).rename_axis("date").to_csv(checkout / "my sales.csv")
    notebook, past = checkout / "notebooks/09_your_data.ipynb", data.index[-15]
    edit(notebook, "file = None", "file = 'my sales.csv'")
    edit(notebook, "as_of = None", f"as_of = '{past:%Y-%m-%d}'")
    edit(notebook, "horizon = 24", "horizon = 2 + 1")
    edit(notebook, "level = [80]", "level = [50]")
    edit(notebook, "diagnose = True", "diagnose = False")

    done = papermill(notebook.parent, notebook=notebook)  # where JupyterLab starts its kernel
    assert done.returncode == 0, done.stderr
    by_hand = pd.read_csv(checkout / "outputs/manual/analysis_my_sales/forecast.csv")
    assert len(by_hand) == 3 and pd.Timestamp(by_hand["ds"][0]) == data.index[-14]
    link = r"href=\"../outputs/manual/analysis_my_sales/index.html\""
    assert link in (notebook.parent / "out.ipynb").read_text("utf-8")

    edit(notebook, "run = Run(params)", "run = Run(params); 1 / 0")
    done = finish(start(checkout, "analyze", "my sales.csv", "--horizon", "7", "--no-diagnose"))
    assert done.returncode == 0, done.stderr
    assert "without the edits in notebooks/09_your_data.ipynb" in done.stderr
    forecast = pd.read_csv(checkout / "outputs/analysis_my_sales/forecast.csv")
    assert len(forecast) == 7 and "lo-80" in forecast
    assert pd.Timestamp(forecast["ds"][0]) > data.index[-1]


def test_a_kernel_of_another_environment_is_not_used(tmp_path, monkeypatch):
    write_notebook(tmp_path, "01_data", FINISH)
    write_notebook(tmp_path, "10_report")
    (spec := tmp_path / "jupyter/kernels/python3").mkdir(parents=True)
    other = {"argv": [os.devnull], "display_name": "Another", "language": "python"}
    (spec / "kernel.json").write_text(json.dumps(other))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    done = finish(start(tmp_path, "run", "params/demo/data_synthetic.yaml"))
    assert done.returncode == 0, done.stderr
