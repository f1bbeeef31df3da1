"""The first paper's notebooks, on a user's file. Their cells hold their own assertions."""

import numpy as np
import pandas as pd
import pytest
from in_process import metrics_in, opened

from whm_core.data import synthetic_series
from whm_core.guidance import guides
from whm_tools.batch import record
from whm_tools.studies import guided, tables, values

GUIDES = {"max_windows": 500, "interval_horizon": 12, "interval_k": 20}
STUDIES = {
    "01_data": {},
    "02_mechanism_study": {"truth_draws": 0},
    "03_confirmatory_suite": {},
    "04_alternative_similarities": {},
    "07_guided_retrieval": GUIDES | {"cache": True},
}


@pytest.fixture
def run_on(tmp_path, monkeypatch):
    """Runs a notebook on a file with a gap and a late start, whose test rows are multiplied."""
    monkeypatch.setattr(record, "render", lambda figure: {"png": b"\x89PNG"})  # it is slow

    def run_on(notebook, factor=1, **parameters):
        series = synthetic_series(rows=2400, channels=2)
        frame = pd.DataFrame(series.values, pd.Index(series.times, name="time"), ["north", "south"])
        frame.iloc[500:530, 0] = frame.iloc[:60, 1] = np.nan
        frame.iloc[1920:] *= factor
        frame.to_csv(tmp_path / "load.csv")
        given = STUDIES[notebook] | {"dataset": str(tmp_path / "load.csv")} | parameters
        with opened(notebook, given, tmp_path / "out") as (cells, run):
            for cell in cells:
                run(cell)
        return tmp_path / "out"

    return run_on


@pytest.mark.parametrize("notebook", STUDIES)
def test_a_study_runs_on_the_validation_rows_of_a_file(notebook, run_on):
    folder = run_on(notebook, holdout="validation")
    assert list(folder.glob("figures/*.png"))
    if notebook != "01_data":
        scores = pd.read_parquet(folder / "scores.parquet")
        assert set(scores["dataset"]) == {"load.csv_validation"}
        assert scores["time"].max() < 1920


def test_a_run_on_validation_is_deaf_to_the_test_rows(run_on):
    plain, altered = (
        metrics_in(run_on("03_confirmatory_suite", factor, holdout="validation"))
        for factor in (1, -2)
    )
    pd.testing.assert_frame_equal(plain, altered, check_exact=True)


def test_with_one_seed_none_are_said_to_be_resampled(run_on):
    comparisons = tables.read_table(run_on("03_confirmatory_suite") / "comparisons.csv")
    survives = tables.robustness(comparisons, tables.CONTROL_PAIRS)
    assert len(survives) and survives["seeds resampled"].isna().all()


def test_the_race_scores_and_times_each_forecaster(task, monkeypatch):
    asked = []
    monkeypatch.setattr(guided, "chronos_fingerprint", str)

    def clairvoyant(past, horizon, model):
        asked.append((model, past.shape[1]))
        return task.queries.future[:, None].repeat(9, axis=1)

    monkeypatch.setattr(guided, "chronos_quantiles", clairvoyant)
    scenarios = guided.Scenarios(guide=guides.Ridge(), max_windows=500)
    scores, timings = guided.race(task, scenarios, [tables.CHRONOS_2], seed=0, jobs=1)
    assert asked == [("amazon/chronos-2", 2048)]
    loss = scores.groupby("method")["pinball"].mean()
    assert loss["chronos_2"] == 0 < loss["scenarios"]
    assert values(timings, tables.SCENARIOS, "fit_seconds").item() > 0
    assert values(timings, tables.CHRONOS_2, "fit_seconds").empty
