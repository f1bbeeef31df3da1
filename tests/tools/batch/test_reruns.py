"""Any cell of any notebook can be run again, whatever the cells after it have done."""

import shutil
from unittest.mock import Mock

import pandas as pd
import pytest
import torch
from commands import contents
from in_process import metrics_in, opened

from whm_tools.batch import record
from whm_tools.batch.shipped import NOTEBOOKS, ROOT

GUIDES = {"max_windows": 500}
STUDIES = {
    "02_mechanism_study": {"truth_draws": 1},
    "03_confirmatory_suite": {"cross_channel": True},
    "04_alternative_similarities": {},
    "05_finance_case_study": GUIDES | {"horizons": [5], "pool_size": 50},
    "06_pfrp_comparison": GUIDES | {"encoder_epochs": 1},
    "07_guided_retrieval": GUIDES | {"interval_horizon": 12, "interval_k": 20},
    "08_your_retriever": GUIDES,
}
OTHERS = {"01_data": {}, "09_your_data": {"horizon": 6}, "10_report": {}}


def again(cells):
    """Backwards, so that each meets all that it and later cells have left. Then the results."""
    return [*reversed(cells), *(cell for cell in cells if "run.finish(" in cell)]


def test_every_notebook_is_tried():
    assert {*STUDIES, *OTHERS} == {path.stem for path in NOTEBOOKS.glob("*.ipynb")}


@pytest.mark.parametrize("notebook", STUDIES)
def test_a_study_bears_reruns_which_train_nothing(notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(record, "render", lambda figure: {"png": b"\x89PNG"})  # it is slow
    # Each epoch shuffles its rows. To watch the package's own code would switch its cache off.
    monkeypatch.setattr(torch, "randperm", epochs := Mock(wraps=torch.randperm))
    with opened(notebook, STUDIES[notebook], tmp_path / "run") as (cells, run):
        for cell in cells:
            run(cell)
        cold = metrics_in(tmp_path / "run")
        assert epochs.called
        epochs.reset_mock()
        for cell in again(cells):
            run(cell)
    assert not epochs.called
    pd.testing.assert_frame_equal(metrics_in(tmp_path / "run"), cold, check_exact=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("notebook", OTHERS)
def test_the_other_notebooks_bear_reruns(notebook, tmp_path):
    def tables():
        files = contents(tmp_path)
        return {name: files[name] for name in files if name.endswith((".csv", ".md"))}

    if notebook == "10_report":
        shutil.copytree(ROOT / "outputs/reference/confirmatory_exchange", tmp_path / "exchange")
    with opened(notebook, OTHERS[notebook], tmp_path) as (cells, run):
        for cell in cells:
            run(cell)
        first = tables()
        for cell in again(cells):
            run(cell)
    assert any(tmp_path.iterdir()) and tables() == first
