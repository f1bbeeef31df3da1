"""Each study's notebook, run twice in this process: the second run must not train."""

import pandas as pd
import pytest
from in_process import metrics_of

from whm_core import training

GUIDES = {"max_windows": 2000}
STUDIES = {
    "02_mechanism_study": {"truth_draws": 1},
    "03_confirmatory_suite": {},
    "04_alternative_similarities": {},
    "05_finance_case_study": GUIDES | {"horizons": [5], "pool_size": 50},
    "06_pfrp_comparison": GUIDES | {"encoder_epochs": 1},
    "07_guided_retrieval": GUIDES | {"interval_horizon": 12, "interval_k": 20},
    "08_your_retriever": GUIDES,
}


@pytest.mark.parametrize("notebook", STUDIES)
def test_a_repeated_run_trains_nothing(notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path / "cache"))
    trainings, stepper = [], training.Stepper
    monkeypatch.setattr(training, "Stepper", lambda *a: trainings.append(1) or stepper(*a))
    cold = metrics_of(notebook, STUDIES[notebook], tmp_path / "cold")
    assert trainings
    trainings.clear()
    warm = metrics_of(notebook, STUDIES[notebook], tmp_path / "warm")
    assert not trainings
    pd.testing.assert_frame_equal(warm, cold, check_exact=True)
