"""Results chain with the real utilsforecast and statsforecast. The latter needs pandas 2."""

import numpy as np
import pytest
from analog_data import error, long, sales, shops

from whm_core import AnalogForecaster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_utilsforecast_scores_and_plots_one_model_with_its_intervals(hasty):
    pytest.importorskip("utilsforecast")
    from utilsforecast.evaluation import evaluate
    from utilsforecast.losses import coverage, mae
    from utilsforecast.plotting import plot_series

    data = shops(100)
    data["unique_id"] = data["unique_id"].map({"a": 1, "b": 2, "c": 30}).astype(int)
    model = AnalogForecaster(7, alias="Analogs").fit(data)
    options = {"n_windows": 3, "refits": 1}
    steps, skill = model.cross_validation(**options), model.backtest(**options).skill
    scores = evaluate(steps.drop(columns="cutoff"), [mae, coverage], level=[80])
    assert list(scores) == ["unique_id", "metric", "Analogs"]
    scores = scores.pivot(index="unique_id", columns="metric", values="Analogs")
    assert list(scores.index) == [1, 2, 30]
    np.testing.assert_allclose(scores["mae"], skill["error"])
    np.testing.assert_allclose(100 * scores["coverage_level80"], skill["coverage"])
    figure = plot_series(data, model.predict(), level=[80])
    assert [text.get_text() for text in figure.legends[0].texts] == [
        "y",
        "Analogs",
        "Analogs_level_80",
    ]


def test_a_statsforecast_model_is_a_backbone(hasty):
    models = pytest.importorskip("statsforecast.models", reason="statsforecast needs pandas 2")
    data = sales(150)
    for backbone in (models.SeasonalNaive(7), "statsforecast.models:SeasonalNaive"):
        steps = AnalogForecaster(7, backbone=backbone).backtest(data, n_windows=3, refits=1).steps
        np.testing.assert_allclose(steps["backbone"], data.shift(7)[steps["ds"]])
    ragged = long(a=data.mask(np.arange(150) == 146), b=sales(3))
    forecast = AnalogForecaster(7, backbone=models.AutoETS(7)).fit(ragged).predict()
    assert error(forecast["forecast"][:7], [10_000] * 5 + [11_500] * 2) < 0.015
    assert forecast.notna().all(axis=None)
