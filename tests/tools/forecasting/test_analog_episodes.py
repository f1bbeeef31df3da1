"""The episodes that are listed, their pictures, and saved models."""

import json
import zipfile
from itertools import pairwise
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from analog_data import heated, load, noise, sales
from commands import full_disk
from pandas.testing import assert_frame_equal

from whm_core import AnalogForecaster, WhmError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
STORED = Path(__file__).parents[2] / "stored"


@pytest.fixture(scope="module")
def data():
    return load(250)  # it ends on a Friday


@pytest.fixture(scope="module")
def model(data):
    return AnalogForecaster(24).fit(data)


def test_episodes_are_apart_and_alike_in_hour_day_and_level(model, data):
    analogs = model.analogs()
    assert list(analogs)[:6] == ["unique_id", "rank", "analog_id", "start", "end", "score"]
    assert list(analogs["rank"]) == list(range(1, 11)) and analogs["score"].is_monotonic_decreasing
    in_order = analogs.sort_values("start")
    assert (in_order["outcome_end"] < [*in_order["start"][1:], data.index[-48]]).all()
    assert set(analogs["end"].dt.hour) == {23}
    assert set(analogs["day_type"]) == {"Saturday"}
    any_gap = (data.rolling(48).mean() - data[-48:].mean()).abs().mean()
    assert analogs["level_gap"][:5].abs().mean() < any_gap / 2
    midweek = model.analogs(as_of="2023-09-05 08:00")
    assert set(midweek["end"].dt.hour) == {8} and midweek["outcome_end"].dt.day_of_week.max() < 5


def test_each_reason_is_true_of_the_data(model, data):
    outcomes = model.outcomes(3)
    assert list(outcomes["y"]) == list(data[outcomes["ds"]])
    for one in model.analogs(3).itertuples():
        past, after = data[one.start : one.end], data[one.outcome_start : one.outcome_end]
        assert (len(past), len(after)) == (48, 24)
        assert one.level_gap == pytest.approx(past.mean() - data[-48:].mean())
        assert one.likeness == pytest.approx(np.corrcoef(past, data[-48:])[0, 1], abs=1e-5)
        assert (one.happened, one.peak) == pytest.approx((after.mean(), after.max()))
        assert one.expected == pytest.approx(
            outcomes["expected"][outcomes["rank"] == one.rank].mean()
        )
        assert one.why.startswith("Saturday, as now.") and f"{one.happened:.2f} followed" in one.why


@pytest.mark.parametrize("retriever", ["scenarios", "pattern", "anchored_l2"])
def test_three_planted_episodes_are_found_and_not_their_neighbours(retriever):
    values = 0.02 * noise(2000).cumsum() / 10 + 0.01 * noise(2000, 1)
    bump = 3 * np.sin(np.linspace(0, 1.7 * np.pi, 40))
    for start in (300, 811, 1460, 1960):
        values[start : start + 40] += bump
    model = AnalogForecaster(1, lookback=40, retriever=retriever).fit(values)
    assert sorted(model.analogs(3)["start"]) == pytest.approx([300, 811, 1460], abs=2)
    assert np.diff(sorted(model.analogs(6, spacing=1)["start"])).min() == 1


def test_a_match_whose_outcome_had_not_ended_is_never_returned():
    values = noise(400)
    values[269:277] = values[292:300]  # a perfect match, whose outcome ends at row 300
    model = AnalogForecaster(24, lookback=8, retriever="pattern").fit(values)
    assert model.analogs(500, spacing=1, as_of=299)["outcome_end"].max() == 299


def test_too_few_episodes_are_a_notice_and_never_padding():
    with pytest.warns(UserWarning, match="fewer than 10 separate episodes. 'sales': [1-5]"):
        analogs = AnalogForecaster(7).fit(sales(60)).analogs(10)
    assert analogs["start"].is_unique and len(analogs) < 6


def test_dates_can_be_included_and_excluded(model):
    within = model.analogs(5, include=["2023-02", ("2023-05-01", "2023-05-31")])
    assert set(within["start"].dt.month) == set(within["outcome_end"].dt.month) == {2, 5}
    best = model.analogs(1).iloc[0]
    for touched in (best["start"], best["outcome_end"], str(best["end"].date())):
        assert best["end"] not in set(model.analogs(exclude=touched)["end"])
    assert list(model.analogs(include="2023-03-15")["outcome_start"]) == [
        pd.Timestamp("2023-03-15")
    ]
    nothing = model.analogs(exclude="2023")
    assert nothing.empty and list(nothing) == list(within)
    assert model.outcomes(exclude="2023").empty and model.plot(exclude="2023").axes


def test_across_series_times_are_compared_and_not_rows():
    early, late = load(40).rename("early"), (1000 * load(80, seed=1)).rename("late")
    late[400:448] = 1000 * early[-48:].to_numpy()  # off the hour, so not aligned
    late[1200:1248] = 1000 * early[-48:].to_numpy()  # after the early series' end
    late[168 + 72 : 168 + 120] = 1000 * early[-48:].to_numpy()
    both = pd.concat([early, late], axis=1)
    model = AnalogForecaster(24, retriever="pattern").fit(both)
    analogs = model.analogs(500, scope="cross").query("unique_id == 'early'")
    assert analogs["outcome_end"].max() <= early.index[-1]
    best = analogs.iloc[0]
    assert (best["analog_id"], best["start"]) == ("late", late.index[240])
    assert best["happened"] == pytest.approx(late[288:312].mean())
    assert set(model.analogs().query("unique_id == 'early'")["analog_id"]) == {"early"}
    assert set(AnalogForecaster(24).fit(both).analogs(20, scope="cross")["end"].dt.hour) == {23}


def test_a_plot_names_its_series_as_text_and_leaves_the_style_alone():
    name, style = r"_$\frac{$ <b>", dict(matplotlib.rcParams)
    figure = AnalogForecaster(7).fit(sales(300).rename(name)).plot(name)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.axes[0].get_title("left") == name and len(figure.axes) == 6
    assert dict(matplotlib.rcParams) == style


@pytest.mark.parametrize("end", ["2024-03-03", "2024-03-20", "2024-03-31"])
def test_dates_do_not_collide_at_the_end_of_a_month(end):
    figure = AnalogForecaster(7).fit(sales(60, end=end)).plot()
    figure.draw_without_rendering()
    for ax in figure.axes:
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert len(boxes) > 1 and all(left.x1 < right.x0 for left, right in pairwise(boxes))


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (load(30, tz="America/New_York"), {"holidays": "US", "events": {"fair": "2023-01-20"}}),
        (load(30, tz="UTC+05:30"), {"retriever": "learned"}),
        (noise(200), {"lookback": 9}),
        (heated().assign(y=lambda d: d["y"].mask(d.index >= 394)), {"covariates": ["temp"]}),
    ],
)
def test_a_saved_model_gives_the_same_answers(data, settings, tmp_path):
    model = AnalogForecaster(6, **settings).fit(data)
    model.save(tmp_path / "m.whm")
    loaded = AnalogForecaster.load(tmp_path / "m.whm")
    assert loaded.predict().to_csv() == model.predict().to_csv()
    assert loaded.analogs(3).to_csv() == model.analogs(3).to_csv()
    assert loaded.fit(data).predict().to_csv() == model.predict().to_csv()
    with np.load(tmp_path / "m.whm", allow_pickle=False) as stored:
        assert all(stored[name].dtype.kind != "O" for name in stored)


def test_a_model_stored_in_format_1_still_gives_its_forecast():
    """Both files were written together by the release that made the format. Do not remake them."""
    model = AnalogForecaster.load(STORED / "format_1.whm")
    expected = pd.read_csv(STORED / "format_1.csv")
    forecast = model.predict().astype({"ds": str})
    assert_frame_equal(forecast, expected, rtol=1e-4, check_dtype=False)


def test_a_failed_save_keeps_the_earlier_file(model, tmp_path):
    (path := tmp_path / "m.whm").write_bytes(b"earlier")
    with full_disk(2000), pytest.raises(OSError):
        model.save(path)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"m.whm": b"earlier"}


def test_a_file_that_is_not_a_whole_model_is_refused(tmp_path):
    whole, path = (STORED / "format_1.whm").read_bytes(), tmp_path / "m.whm"
    middle = len(whole) // 2
    np.save(tmp_path / "array.npy", [1])
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    others = [(tmp_path / name).read_bytes() for name in ("array.npy", "empty.zip")]
    for content in (
        b"",
        b"ds,y",
        whole[:middle],
        whole[:middle] + bytes(99) + whole[middle + 99 :],
        *others,
    ):
        path.write_bytes(content)
        with pytest.raises(WhmError, match="damaged, or is not a model"):
            AnalogForecaster.load(path)
    np.savez(
        tmp_path / "new.npz", manifest=np.frombuffer(json.dumps({"format": 2}).encode(), np.uint8)
    )
    with pytest.raises(WhmError, match="newer release, in format 2"):
        AnalogForecaster.load(tmp_path / "new.npz")
