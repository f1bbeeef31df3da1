"""Later rows and covariates must be read as the first rows were, however few they are."""

import warnings
import zoneinfo

import numpy as np
import pandas as pd
import pytest
from analog_data import heated, noise, sales
from pandas.testing import assert_frame_equal

from whm_core import AnalogForecaster, WhmError, read_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DAYS = pd.date_range("2023", periods=120)
HOURS = pd.date_range("2023", periods=300, freq="h")


def stores(**more):
    table = pd.DataFrame({"date": DAYS.repeat(3), "store": ["north", "south", "west"] * 120})
    return table.assign(sales=100 + noise(360), **more)


LAYOUTS = {  # a table, and the rows of its last step
    "long": (stores(), 3),
    "two ids": (stores().merge(pd.Series(["milk", "tea"], name="item"), "cross"), 6),
    "one store": (stores().query("store == 'west'").reset_index(drop=True), 1),
    "steps": (pd.DataFrame({"t": np.arange(5, 125), "level": noise(120)}), 1),
    "states": (pd.DataFrame({"date": DAYS, "CA": noise(120), "MO": np.arange(120) * 7 % 23}), 1),
    "date and time": (
        pd.DataFrame({"date": HOURS.normalize(), "time": HOURS.strftime("%H:%M"), "v": noise(300)}),
        1,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_steps_rows_continue_every_series_even_after_saving(layout, tmp_path):
    table, last = LAYOUTS[layout]
    AnalogForecaster(3).fit(table[:-last]).save(tmp_path / "m.whm")
    model = AnalogForecaster.load(tmp_path / "m.whm").update(table[-last:])
    for name, rows in read_series(table).groupby("unique_id"):
        assert list(model.models[name].series.times) == list(rows["ds"])
        np.testing.assert_array_equal(model.models[name].series.values, rows["y"])


def test_one_stores_covariates_serve_no_other():
    model = AnalogForecaster(3, covariates=["price"]).fit(stores(price=noise(360, 1)))
    planned = pd.DataFrame({"date": pd.date_range("2023-05-01", periods=3), "price": 1.0})
    assert set(model.predict(X_df=planned.assign(store="north"))["unique_id"]) == {"north"}
    assert model.predict(X_df=planned)["unique_id"].nunique() == 3


def test_a_bad_cell_among_the_covariates_is_named():
    model = AnalogForecaster(1, covariates=["price"]).fit(stores(price=noise(360, 1)))
    planned = stores(price=["1.5", "tbd", "2"] * 120)[:3].assign(date=pd.Timestamp("2023-05-01"))
    with pytest.warns(UserWarning, match="south.*tbd"):
        model.predict(X_df=planned.drop(columns="sales"))


@pytest.mark.parametrize("numbered", [True, False])
def test_a_revised_history_is_never_taken_for_new_rows(numbered):
    table = pd.DataFrame({"ds": np.arange(200), "y": noise(200)})
    table = table if numbered else table[["y"]]
    model = AnalogForecaster(3).fit(table[:190])
    with pytest.raises(WhmError, match="another value at 7"):
        model.update(table.assign(y=table["y"].mask(table.index == 7, 5)))
    assert model.update(table).predict()["ds"][0] == 200
    assert model.update(table[:50]).predict()["ds"][0] == (200 if numbered else 250)


def test_an_update_tells_what_it_leaves_out():
    data = heated()
    model = AnalogForecaster(3, covariates=["temp"]).fit(data[100:390])
    with pytest.raises(WhmError, match="another value"):
        model.update(data[380:].assign(temp=0.5))
    with pytest.warns(UserWarning, match="begins after 100 of these rows"):
        model.update(data[:391])
    with pytest.warns(UserWarning, match="1 step is missing"):
        model.update(data[392:394])
    with pytest.warns(UserWarning, match="rows with no time"):
        model.update(data[394:396].assign(ds=[data["ds"][394], None]))
    assert "rows with no time" in model.notes[-1]


def test_a_slice_of_a_frame_and_a_gap_give_no_needless_warning():
    with warnings.catch_warnings(record=True, action="always") as told:
        AnalogForecaster(3).fit(sales(300).rename_axis("date").reset_index()[100:])
        AnalogForecaster(3).fit(sales(300).drop(pd.Timestamp("2023-09-01")))
    assert [str(one.message)[:17] for one in told] == ["Windows over gaps"]


def test_a_backtest_as_of_a_time_reads_nothing_later():
    data, how = sales(300), {"n_windows": 2, "refits": 1}
    model = AnalogForecaster(3).fit(data)
    expected = model.cross_validation(data[:"2024-01-31"], **how)
    assert_frame_equal(model.cross_validation(as_of="2024-01-31", **how), expected)
    assert_frame_equal(model.cross_validation(data, as_of="2024-01-31", **how), expected)
    with pytest.raises(WhmError, match="no option 'windows'"):
        model.cross_validation(windows=2)


def test_options_that_are_objects_are_saved_as_text(tmp_path):
    options = {"timezone": zoneinfo.ZoneInfo("Europe/Berlin"), "freq": DAYS.freq}
    (model := AnalogForecaster(3).fit(sales(200), **options)).save(tmp_path / "m.whm")
    assert_frame_equal(AnalogForecaster.load(tmp_path / "m.whm").predict(), model.predict())


def test_a_thinned_frame_forgets_the_spacing_that_it_was_read_with():
    forecast = AnalogForecaster(2).fit(read_series(sales(), freq="D")[::7]).predict()
    assert forecast["ds"].diff()[1] == pd.Timedelta(days=7)


def test_with_no_episodes_outcomes_keep_their_columns():
    model = AnalogForecaster(3).fit(sales(200))
    assert list(model.outcomes(include="1990")) == list(model.outcomes(1))


def test_events_are_read_as_a_spreadsheet_saves_them(tmp_path):
    (tmp_path / "events.csv").write_bytes("Event;DS\r\nFête;2024-01-05\r\n".encode("cp1252"))
    model = AnalogForecaster(3, events=tmp_path / "events.csv").fit(sales(200))
    assert list(model.models["sales"].events) == ["Fête"]
