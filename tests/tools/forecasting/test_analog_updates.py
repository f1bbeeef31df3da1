"""Updating and saving. Later rows are read as the first were, however few they are."""

import copy
import json
import warnings
import zipfile
import zoneinfo
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from analog_data import error, heated, load, long, noise, sales, shops
from commands import full_disk
from pandas.testing import assert_frame_equal

from whm_core import AnalogForecaster, WhmError, read_series
from whm_core.retrieval import Pattern
from whm_tools.forecasting.model import Model
from whm_tools.forecasting.storage import FORMAT

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning"),
    pytest.mark.usefixtures("hasty"),
]
STORED = Path(__file__).parents[2] / "stored"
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
    expected = read_series(table)[["unique_id", "ds", "y"]]
    assert_frame_equal(model.history(), expected, check_dtype=False)


def test_one_stores_covariates_serve_no_other():
    model = AnalogForecaster(3, covariates=["price"]).fit(stores(price=noise(360, 1)))
    planned = pd.DataFrame({"date": pd.date_range("2023-05-01", periods=3), "price": 1.0})
    assert set(model.predict(X_df=planned.assign(store="north"))["unique_id"]) == {"north"}
    assert model.predict(X_df=planned)["unique_id"].nunique() == 3


def test_a_bad_cell_among_the_covariates_is_named():
    model = AnalogForecaster(1, covariates=["price"]).fit(stores(price=noise(360, 1)))
    planned = stores(price=["1.5", "tbd", "2"] * 120)[:3].assign(date=pd.Timestamp("2023-05-01"))
    with pytest.raises(WhmError, match="tbd"):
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
    with pytest.warns(UserWarning, match="rows from before 'y' begins"):
        model.update(data[:391])
    with pytest.warns(UserWarning, match="1 missing"):
        model.update(data[392:394])
    with pytest.warns(UserWarning, match="rows with no time"):
        model.update(data[394:396].assign(ds=[data["ds"][394], None]))
    assert "rows with no time" in model.notes[-1]


def test_a_slice_of_a_frame_and_a_gap_give_no_needless_warning():
    with warnings.catch_warnings(record=True, action="always") as told:
        AnalogForecaster(3).fit(sales(300).rename_axis("date").reset_index()[100:])
        AnalogForecaster(3).fit(sales(300).drop(pd.Timestamp("2023-09-01")))
    assert [str(one.message)[:16] for one in told] == ["Gaps are skipped"]


def test_options_that_are_objects_are_saved_as_text(tmp_path):
    options = {"timezone": zoneinfo.ZoneInfo("Europe/Berlin"), "freq": DAYS.freq}
    (model := AnalogForecaster(3).fit(sales(200), **options)).save(tmp_path / "m.whm")
    assert_frame_equal(AnalogForecaster.load(tmp_path / "m.whm").predict(), model.predict())


def test_a_thinned_frame_forgets_the_spacing_that_it_was_read_with():
    forecast = AnalogForecaster(2).fit(read_series(sales(), freq="D")[::7]).predict()
    assert forecast["ds"].diff()[1] == pd.Timedelta(days=7)


def test_update_adds_episodes_and_series_and_fits_nothing(three_shops, monkeypatch):
    model, before = copy.copy(three_shops), three_shops.predict()
    monkeypatch.delattr(Model, "fit")
    more = long(a=sales(70, 7, end="2024-06-09"), aa=sales(21, 8, end="2024-06-09") / 100)
    forecast = model.update(more).predict(only=["a", "aa"])
    assert list(forecast["ds"]) == 2 * list(pd.date_range("2024-06-10", periods=7))
    week = np.array([10_000] * 5 + [11_500] * 2)
    assert forecast["forecast"].to_numpy() == pytest.approx(np.r_[week, week / 100], rel=0.04)
    assert model.analogs(500, spacing=1)["start"].max() > pd.Timestamp("2024-04-01")
    with pytest.raises(WhmError, match="another value at 2024-06-08"):
        model.update(more[-2:].assign(y=1))
    assert_frame_equal(model.predict(only=["a", "aa"]), forecast)
    assert_frame_equal(three_shops.predict(), before)


def test_many_small_updates_give_what_one_does(three_shops):
    more = long(**{name: sales(9, 5, end="2024-04-09") for name in "ab"})
    often = copy.copy(three_shops)
    for _, rows in more.groupby("ds"):
        often.update(rows).predict()
    assert_frame_equal(often.predict(), copy.copy(three_shops).update(more).predict())


def test_a_gap_that_is_filled_later_is_used(tmp_path):
    data = sales(100)
    model = AnalogForecaster(3).fit(data.mask(np.arange(100) == 90))
    before = model.predict()
    model.update(data).save(tmp_path / "m.whm")
    assert not model.predict().equals(before)
    assert_frame_equal(model.predict(), AnalogForecaster.load(tmp_path / "m.whm").predict())


def test_a_series_that_comes_later_shares_the_effects():
    data = shops(150).assign(deal=lambda d: 1.0 * (noise(len(d)) > 0.5))
    data["y"] *= 1 + 0.3 * data["deal"]
    model = AnalogForecaster(1, covariates=["deal"]).fit(data.query("unique_id != 'c'"))
    model.update(data.query("unique_id == 'c'")[-20:])
    plan = pd.DataFrame({"ds": [pd.Timestamp("2024-04-01")], "deal": 1.0})
    assert model.predict(X_df=plan, only="c")["forecast"][0] == pytest.approx(39_000, rel=0.05)


FAR_BEYOND = pytest.mark.xfail(reason="the guide pulls back towards the only level that it knows")


@pytest.mark.parametrize("rise", [2000, pytest.param(20_000, marks=FAR_BEYOND)])
def test_a_break_in_level_is_followed_without_a_refit(weekly_cycle, rise):
    forecast = copy.copy(weekly_cycle).update(sales(28, 3, end="2024-04-28") + rise).predict()
    assert error(forecast["forecast"], rise + np.array([10_000] * 5 + [11_500] * 2)) < 0.05


def test_rows_with_no_times_follow_on():
    model = AnalogForecaster(2).fit(noise(100)).update(noise(5, 1))
    assert list(model.predict()["ds"]) == [105, 106]


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (load(15, tz="America/New_York"), {"holidays": "US", "events": {"fair": "2023-01-10"}}),
        (load(15, tz="UTC+05:30"), {"retriever": "learned", "alias": "Mine"}),
        (noise(200), {"lookback": 9, "allow_negative": True}),
        ([3, 5, 4], {}),
        (
            heated().assign(y=lambda d: d["y"].mask(d.index >= 394), array=["a", "b"] * 200),
            {"covariates": ["temp", "array"]},
        ),
    ],
)
def test_a_saved_model_gives_the_same_answers(data, settings, tmp_path):
    model = AnalogForecaster(6, **settings).fit(data)
    model.save(tmp_path / "m.whm")
    loaded = AnalogForecaster.load(tmp_path / "m.whm")
    for question in ("predict", "analogs", "effects", "warnings"):
        assert getattr(loaded, question)().to_csv() == getattr(model, question)().to_csv()
    assert loaded.fit(data).predict().to_csv() == model.predict().to_csv()
    with np.load(tmp_path / "m.whm", allow_pickle=False) as stored:
        assert all(stored[name].dtype.kind != "O" for name in stored)


def test_a_users_retriever_must_be_given_again(tmp_path):
    model = AnalogForecaster(3, retriever=Pattern()).fit(sales(100))
    model.save(path := tmp_path / "m.whm")
    with pytest.raises(WhmError, match="Pass it to load as retriever="):
        AnalogForecaster.load(path)
    assert_frame_equal(AnalogForecaster.load(path, retriever=Pattern()).predict(), model.predict())


def test_a_model_stored_in_format_1_opens_with_its_series_and_settings():
    """Both files were written together by the release that made the format. Do not remake them."""
    model = AnalogForecaster.load(STORED / "format_1.whm")
    expected, forecast = pd.read_csv(STORED / "format_1.csv"), model.predict().astype({"ds": str})
    assert_frame_equal(forecast[["unique_id", "ds"]], expected[["unique_id", "ds"]])
    assert forecast["forecast"].to_numpy() == pytest.approx(expected["forecast"], abs=3)
    assert {"covariate", "holiday", "event"} <= set(model.effects()["kind"])


def test_sunday_weeks_with_holidays_stored_in_format_1_open_without_a_question():
    model = AnalogForecaster.load(STORED / "format_1_weekly.whm")
    assert list(model.history()["y"]) == list(sales(701)[::7])
    assert list(model.predict()["ds"]) == list(pd.date_range("2024-04-07", periods=3, freq="W"))


@pytest.mark.parametrize("path", sorted(STORED.glob("format_[2-9].whm")), ids=lambda at: at.stem)
def test_a_stored_model_still_gives_its_forecast(path):
    """If this fails, the features have changed: raise `FORMAT`, and do not remake these files."""
    forecast = AnalogForecaster.load(path).predict().astype({"ds": str})
    expected = pd.read_csv(path.with_suffix(".csv"))
    assert_frame_equal(forecast, expected, rtol=1e-4, check_dtype=False)


def test_a_failed_save_keeps_the_earlier_file(three_shops, tmp_path):
    (path := tmp_path / "m.whm").write_bytes(b"earlier")
    with full_disk(2000), pytest.raises(OSError):
        three_shops.save(path)
    with pytest.raises(WhmError, match="a folder that exists"):
        three_shops.save(tmp_path / "absent" / "m.whm")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"m.whm": b"earlier"}


def test_a_file_that_is_not_a_whole_model_is_refused(tmp_path):
    whole, path = (STORED / "format_1.whm").read_bytes(), tmp_path / "m.whm"
    np.save(tmp_path / "array.npy", [1])
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    others = [(tmp_path / name).read_bytes() for name in ("array.npy", "empty.zip")]
    for content in (b"", b"ds,y", whole[: len(whole) // 2], *others):
        path.write_bytes(content)
        with pytest.raises(WhmError, match="damaged, or is not a model"):
            AnalogForecaster.load(path)
    manifest = json.dumps({"format": FORMAT + 1}).encode()
    np.savez(tmp_path / "new.npz", manifest=np.frombuffer(manifest, np.uint8))
    with pytest.raises(WhmError, match=f"newer release, in format {FORMAT + 1}"):
        AnalogForecaster.load(tmp_path / "new.npz")


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    model = AnalogForecaster(2).fit(sales(60))
    model.save(path := tmp_path / "m.whm")
    whole, refused = path.read_bytes(), 0
    with zipfile.ZipFile(path) as archive:  # most bytes are weights, so aim at the headers too
        starts = [entry.header_offset for entry in archive.infolist()]
    rng = np.random.default_rng(0)
    headers = rng.choice(starts, 60) + rng.integers(0, 160, 60)
    for at in (*headers, *rng.integers(0, len(whole), 20), *rng.integers(-1500, 0, 20)):
        damaged = bytearray(whole)
        damaged[at] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert_frame_equal(AnalogForecaster.load(path).predict(), model.predict())
        except WhmError:
            refused += 1
    assert refused > 40
