"""`whm copy`: editable notebooks and parameter files."""

import pytest
from commands import contents, record, write_notebook

from whm_core.errors import WhmError
from whm_tools.batch.cli import main
from whm_tools.batch.plan import parameter_files, plan, shipped_as
from whm_tools.batch.shipped import NOTEBOOKS, PARAMS, is_edited


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["copy", "mon étude"]) == 0
    return tmp_path / "mon étude"


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def test_copying_again_restores_what_is_missing_and_overwrites_nothing(copy):
    assert contents(copy / "params") == contents(PARAMS)
    (copy / "notebooks/01_data.ipynb").write_text("mine")
    before = contents(copy)
    (copy / "notebooks/10_report.ipynb").unlink()
    assert main(["copy", str(copy)]) == 0
    assert contents(copy) == before


@pytest.mark.parametrize(
    ("folder", "argument"),
    [
        ("mon étude", "demo"),
        ("mon étude/notebooks", "demo"),
        ("mon étude/params/demo", "."),
        (".", "mon étude/params/demo"),
    ],
)
def test_edited_parameters_and_defaults_are_the_ones_planned(copy, monkeypatch, folder, argument):
    notebook = copy / "notebooks/03_confirmatory_suite.ipynb"
    edit(notebook, "cross_channel = False", "cross_channel = True\\nmine = len('')")
    (copy / "params/demo/confirmatory_synthetic.yaml").write_text(
        f"notebook: {notebook.stem}\nk: 3"
    )
    monkeypatch.chdir(folder)
    (job,) = (job for job in plan(parameter_files([argument]), {}) if job.notebook == notebook)
    assert (job.parameters.k, job.parameters.cross_channel) == (3, True)
    assert shipped_as(job.parameters) is None


def test_a_default_that_cannot_be_read_is_explained(copy):
    edit(copy / "notebooks/03_confirmatory_suite.ipynb", "channel = False", "channel = 1 > 2")
    with pytest.raises(WhmError, match=r"03_confirmatory_suite\.ipynb must .* a plain value"):
        plan(parameter_files([str(copy / "params/demo")]), {})


def test_edited_notebooks_are_what_runs_and_do_not_pass_for_ours(copy, tmp_path, capsys):
    notebook = copy / "notebooks/01_data.ipynb"
    assert not is_edited(notebook, "01_data")
    edit(notebook, "run.finish(", "open('edited', 'w').close(); run.finish(")
    write_notebook(copy, "10_report", "open('reported', 'w').close()")
    assert main(["run", "mon étude/params/demo/data_synthetic.yaml", "--output", "out"]) == 0
    assert (tmp_path / "edited").exists() and (tmp_path / "reported").exists()
    assert f"Using your copy, {notebook}" in capsys.readouterr().err
    made = record(tmp_path / "out/data_synthetic")
    assert made["shipped_as"] is None
    assert made["commit"] is None or made["commit"].endswith("-modified")
    assert plan(parameter_files(["demo"]), {})[0].notebook.parent == NOTEBOOKS
