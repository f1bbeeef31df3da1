"""`whm copy`: editable notebooks and parameter files."""

import pytest
from commands import FINISH, contents, edit, papermill, record, write_notebook

from whm_core.errors import WhmError
from whm_tools.batch.cli import main
from whm_tools.batch.plan import parameter_files, plan
from whm_tools.batch.shipped import NOTEBOOKS, PARAMS, shipped_as


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["copy", "mon étude"]) == 0
    return tmp_path / "mon étude"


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
    assert shipped_as(job.parameters.recorded()) is None


def test_a_computed_default_is_explained_unless_it_is_overridden(copy):
    edit(copy / "notebooks/03_confirmatory_suite.ipynb", "channel = False", "channel = 1 > 2")
    files = parameter_files([str(copy / "params/demo")])
    with pytest.raises(WhmError, match=r"suite\.ipynb must give cross_channel a plain value"):
        plan(files, {})
    assert plan(files, {"cross_channel": "true"})[2].parameters.cross_channel


def test_a_name_that_is_misspelt_in_the_first_cell_is_not_taken_for_an_added_one(copy):
    edit(copy / "notebooks/07_guided_retrieval.ipynb", '"holdout =', '"holdot =')
    with pytest.raises(WhmError, match=r"no parameter 'holdot'\. Did you mean 'holdout'"):
        plan([copy / "params/demo/guided_synthetic.yaml"], {})


ADDED = "cross_channel = False\\nalpha = 1\\nlabel: str = 'a'\\nrule = max"


@pytest.mark.parametrize(
    ("line", "overrides", "expected"),
    [
        ("", {}, {"alpha": 1, "label": "a"}),
        ("alpha: 1e-3", {"label": "007"}, {"alpha": 0.001, "label": "007"}),
        ("", {"alpha": "2", "rule": "[1]"}, {"alpha": 2, "label": "a", "rule": [1]}),
        ("alpah: 2", {}, "Did you mean 'alpha'"),
        ("", {"alpah": "2"}, "Did you mean 'alpha'"),
        ("", {"alpha": "much"}, "alpha cannot take 'much'"),
    ],
)
def test_an_added_parameter_is_accepted_and_a_misspelt_one_is_not(copy, line, overrides, expected):
    edit(copy / "notebooks/03_confirmatory_suite.ipynb", "cross_channel = False", ADDED)
    (file := copy / "params/mine.yaml").write_text(f"notebook: 03_confirmatory_suite\n{line}")
    if isinstance(expected, str):
        with pytest.raises(WhmError, match=expected):
            plan([file], overrides)
    else:
        assert plan([file], overrides)[0].parameters.model_extra.items() >= expected.items()


def test_an_added_parameter_reaches_the_notebook_and_its_record(copy):
    write_notebook(copy, "01_data", "assert params.alpha == 0.5 and params.beta == [1]", FINISH)
    write_notebook(copy, "10_report")
    notebook = copy / "notebooks/01_data.ipynb"
    edit(notebook, "output_dir = None", "alpha = 1\\nbeta = [1]\\noutput_dir = None")
    file = "mon étude/params/demo/data_synthetic.yaml"
    assert main(["run", file, "-p", "alpha", "0.5", "--output", "out"]) == 0
    done = papermill(copy, "-p", "alpha", "0.5", "-p", "output_dir", "plain", notebook=notebook)
    assert done.returncode == 0, done.stderr
    for folder in (copy.parent / "out/data_synthetic", copy / "plain"):
        assert record(folder)["parameters"].items() >= {"alpha": 0.5}.items()


def test_edited_notebooks_are_what_runs_and_do_not_pass_for_ours(copy, tmp_path, capsys):
    notebook = copy / "notebooks/01_data.ipynb"
    edit(notebook, "run.finish(", "open('edited', 'w').close(); run.finish(")
    write_notebook(copy, "10_report", "open('reported', 'w').close()")
    assert main(["run", "mon étude/params/demo/data_synthetic.yaml", "--output", "out"]) == 0
    assert (tmp_path / "edited").exists() and (tmp_path / "reported").exists()
    assert f"Using your copy, {notebook}" in capsys.readouterr().err
    made = record(tmp_path / "out/data_synthetic")
    assert made["shipped_as"] is None
    assert made["commit"] is None or made["commit"].endswith("-modified")
    assert plan(parameter_files(["demo"]), {})[0].notebook.parent == NOTEBOOKS
