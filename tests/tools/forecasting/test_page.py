"""The page of an analysis, as its reader meets it: alone in a folder, in Chromium, offline."""

import io
import re
import shutil
from dataclasses import replace
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from analog_data import heated, noise, sales
from bs4 import BeautifulSoup
from playwright.sync_api import expect, sync_playwright

from whm_core import AnalogForecaster, WhmError
from whm_tools.forecasting.plots import compare

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HOSTILE = [
    "東京 渋谷店",
    "</script><img src=x onerror=alert(1)><!--",
    '=HYPERLINK("x"), a; b',
    r"{{ 7 * 7 }} $\frac{$ __proto__",
    "W" * 150,
]
NAMES = [*HOSTILE, *(f"Shop {number:02}" for number in range(6, 40)), "Café Zürich"]
LAPTOP, PHONE = 1280, 390


@pytest.fixture(scope="module")
def model():
    shops = {name: sales(150, seed) * (1 + seed) / 100 for seed, name in enumerate(NAMES)}
    shops[NAMES[0]].iloc[-20:-16] = np.nan
    shops["Shop 06"].iloc[-4:] *= 3
    shops["Shop 07"] = shops["Shop 07"].iloc[-10:]
    return AnalogForecaster(7, jobs=1).fit(pd.DataFrame(shops))


@pytest.fixture(scope="module")
def analysis(model):
    return model.analysis(title="<b>shops</b>.csv", level=[80, 95])


@pytest.fixture(scope="module")
def files(analysis):
    return analysis.files()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Any error, alert or request fails the test. The reader is far from the data's time zone."""
    faults, path = [], tmp_path / "index.html"

    def opened(html, width=LAPTOP, scripts=True):
        path.write_bytes(html)
        page = browser.new_page(
            viewport={"width": width, "height": 800},
            java_script_enabled=scripts,
            offline=True,
            timezone_id="Pacific/Honolulu",
        )
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda asked: asked.url == path.as_uri() or faults.append(asked))
        page.goto(path.as_uri())
        if scripts:
            page.frames[-1].wait_for_selector("body.live")
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert not faults


def found(page, name):
    page.get_by_label("Find a series").fill(name)
    section = page.locator(".series:visible")
    expect(section.locator("[data-chart=forecast] > svg")).to_be_visible()
    return section


def of(table, name):
    return table[table["unique_id"] == name]


def numbers(section):
    rows = [row.split("\t")[1:] for row in section.locator(".steps tbody tr").all_inner_texts()]
    return np.array([[float(x.replace(",", "").replace("−", "-")) for x in row] for row in rows])


def words(html):
    page = BeautifulSoup(html, "html.parser")
    return " ".join(page.body.get_text(" ").split())


def assert_says_all(section, analysis, name):
    expected = of(analysis.forecast, name).iloc[:, 2:].to_numpy()
    assert numbers(section) == pytest.approx(expected, abs=np.ptp(expected) / 20)
    text = " ".join(section.inner_text().split())
    told = [*of(analysis.warnings, name)["message"], *of(analysis.backtest.skill, name)["verdict"]]
    assert told and all(" ".join(sentence.split()) in text for sentence in told)
    return text


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_a_series_is_found_and_shown_whole_and_legibly(visit, analysis, files, width):
    page = visit(files["index.html"], width)
    assert sorted(page.locator(".series h2").all_text_contents()) == sorted(NAMES)
    assert page.locator("h1").inner_text() == "<b>shops</b>.csv"
    for name in [*HOSTILE, "Shop 06", "Shop 07", "Shop 39"]:
        section = found(page, name)
        assert section.locator("h2").text_content() == name
        text = assert_says_all(section, analysis, name)
        assert "80% interval" in text and "95% interval" in text
        days = of(analysis.analogs, name)["outcome_start"]
        assert all(f"{day:%a} {day.day} {day:%b %Y}" in section.text_content() for day in days)
        assert section.locator("figure > svg").count() == min(5, len(days)) > 0

        labels = section.locator("svg text").evaluate_all(
            "all => all.map(one => one.getBoundingClientRect().toJSON())"
        )
        assert min(label["height"] for label in labels) >= 11
        assert all(0 <= label["left"] < label["right"] <= width for label in labels)
        assert not any(
            max(a["left"], b["left"]) < min(a["right"], b["right"]) and abs(a["y"] - b["y"]) < 8
            for a, b in combinations(labels, 2)
        )
        legend, chart = (
            one.bounding_box() for one in section.locator("[data-chart=forecast] > *").all()
        )
        assert legend["y"] + legend["height"] <= chart["y"]
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("img").count() == 0


def test_the_chart_draws_the_series_own_numbers_on_its_own_clock(visit, analysis, files):
    page = visit(files["index.html"])
    chart = found(page, "cafe zur").locator("[data-chart=forecast] > svg")
    box, last = chart.bounding_box(), of(analysis.forecast, "Café Zürich").iloc[-1]
    chart.hover(position={"x": box["width"] - 14, "y": box["height"] / 2})
    tip = chart.locator("[aria-label=tip]")
    expect(tip).to_contain_text("Sun 7 Apr 2024")
    expect(tip).to_contain_text(f"Forecast {last['forecast']:,.0f}")
    expect(tip).to_contain_text(f"95%: {last['lo-95']:,.0f} to {last['hi-95']:,.0f}")


def test_series_are_filtered_and_sorted(visit, analysis, files):
    page = visit(files["index.html"])
    listed = page.locator(".series:visible h2")
    page.get_by_label("Sort").select_option("total")
    totals = analysis.peak_and_total.query("quantity == 'total'").nlargest(5, "forecast")
    assert listed.all_text_contents()[:5] == list(totals["unique_id"])
    assert len(analysis.warnings)
    for kind, some in analysis.warnings.groupby("kind"):
        page.get_by_label("Show").select_option(label=f"Warning: {kind}")
        assert set(listed.all_text_contents()) == set(some["unique_id"])


def test_the_tables_download_from_the_page_alone(visit, model, files):
    page = visit(files["index.html"])
    assert len(files) == 7
    for name in files.keys() - {"index.html"}:
        with page.expect_download() as download:
            page.get_by_role("button", name=name).click()
        assert download.value.suggested_filename == name
        assert download.value.path().read_bytes() == files[name]
    written, expected = pd.read_csv(io.BytesIO(files["forecast.csv"])), model.predict([80, 95])
    assert set(written["unique_id"]) - set(NAMES) == {f"'{HOSTILE[2]}"}
    assert written.iloc[:, 2:].to_numpy() == pytest.approx(expected.iloc[:, 2:].to_numpy())


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_it_is_read_without_scripts(visit, analysis, files, width):
    page = visit(files["index.html"], width, scripts=False)
    expect(page.get_by_text("Trust HTML")).to_be_visible()
    assert page.locator("a, button:visible, input:visible").count() == 0  # none would work
    section = page.locator(".series", has=page.locator("h2", has_text="Shop 06"))
    section.locator("h2").click()
    assert_says_all(section, analysis, "Shop 06")
    assert section.locator(".sketch svg").bounding_box()["height"] > 150


def test_a_notebook_shows_it_in_a_frame_from_which_a_table_can_be_copied(visit, analysis, files):
    frame = visit(b"<meta charset=utf-8>" + analysis._repr_html_().encode()).frames[-1]
    frame.get_by_role("button", name="backtest.csv").click()
    table = files["backtest.csv"].decode("utf-8-sig").replace("\r\n", "\n")
    assert frame.locator("textarea").input_value() == table


def test_a_thousand_series_can_be_mailed(visit, hasty):
    months = pd.date_range("2019", periods=60, freq="MS")
    values = (20 + noise((60, 1000)) + 3 * np.sin(months.month.to_numpy())[:, None]) * 500
    data = pd.DataFrame(values.round(), months).add_prefix("Part ")
    analysis = AnalogForecaster(12, jobs=1).fit(data).analysis(level=[80, 95])
    html = analysis.files()["index.html"]
    assert len(html) < 10_000_000
    assert html.count(b"Can it be trusted?") == html.count(b"<th>Time<th>Forecast") == 1000
    section = found(visit(html), "Part 999")
    assert_says_all(section, analysis, "Part 999")
    assert section.locator("figure > svg").count() == 5


@pytest.mark.parametrize(
    ("data", "horizon", "said"),
    [
        (1 + 2e-8 * noise(200), 5, "for step 200 to step 204"),
        (np.zeros(60), 1, "step 60\t0\t0\t0\n"),
        (sales(3), 2, "No series can be backtested"),
        (
            pd.Series(noise(1500), pd.date_range("2024", periods=1500, freq="h", tz="Asia/Tokyo")),
            6,
            "for Sun 3 Mar 2024 12:00 to Sun 3 Mar 2024 17:00 (Asia/Tokyo)",
        ),
    ],
    ids=["flat", "zero", "tiny", "zoned"],
)
def test_one_awkward_series_is_drawn_with_round_numbers(visit, hasty, data, horizon, said):
    files = AnalogForecaster(horizon).fit(data).analysis().files()
    page = visit(files["index.html"], PHONE)
    expect(page.locator("[data-chart=forecast] > svg")).to_be_visible()
    text = page.inner_text("body")
    assert said in text and not re.search(r"\b(nan|NaN|inf|None|undefined)\b", text)
    drawn = page.locator(".tiles, .steps td, svg text").all_text_contents()
    assert not re.search(r"\.\d{5}", " ".join(drawn))
    assert not re.search(rb"\.\d{8}", files["forecast.csv"])


def test_numbered_series_keep_their_digits_and_one_left_out_is_listed(visit, hasty):
    small, days = sales(120) / 1e6, sales(120).index
    small.iloc[5] = 1e4  # long ago, so it has no say in the decimals
    wide = pd.DataFrame({7: small, 12: sales(120, 1), 30: np.nan}, days)
    data = wide.rename_axis("ds").reset_index().melt("ds", var_name="unique_id", value_name="y")
    model = AnalogForecaster(7).fit(data.astype({"unique_id": int}))
    analysis = model.analysis(series=12, exclude="2023/2024")
    page = visit(analysis.files()["index.html"])
    assert page.locator(".series h2").all_text_contents() == ["12", "7", "30"]
    assert "Left out" in page.locator(".series").last.text_content()
    assert "There is no episode to list" in assert_says_all(found(page, "7"), analysis, 7)


def test_it_always_says_as_of_when(hasty):
    model = AnalogForecaster(7).fit(sales(100))
    assert words(model.analysis().files()["index.html"]).startswith("As of Sun 31 Mar 2024 F")
    for earlier in (model.analysis(as_of="2024-03-10"), model.as_of("2024-03-10").analysis()):
        text = words(earlier.files()["index.html"])
        assert text.startswith("As of Sun 10 Mar 2024, with every later reading left out")
        assert "for Mon 11 Mar 2024 to Sun 17 Mar 2024" in text and "31 Mar 2024" not in text


def test_it_answers_the_question_that_was_asked(hasty):
    data = heated(205)
    model = AnalogForecaster(5, covariates=["temp"], alias="Analogs").fit(data[:-5])
    asked = {"X_df": data[-5:].drop(columns="y"), "exclude": ["2022-02/2022-03"]}
    analysis = model.analysis(k=3, **asked)
    expected = list(model.predict(**asked)["Analogs"])
    assert list(analysis.forecast["forecast"]) == pytest.approx(expected)
    text = words(analysis.files()["index.html"])
    assert "No episode is taken from 2022-02/2022-03" in text and "The 3 listed here" in text
    assert "and its effect" in text and "temp" in text
    assert "The backtest knew the covariates as they turned out" in text


def test_backtests_too_short_to_prove_a_gain_are_not_counted_as_failures(hasty, files):
    data = pd.DataFrame({name: sales(30, seed) for seed, name in enumerate("abc")})
    text = words(AnalogForecaster(7, jobs=1).fit(data).analysis().files()["index.html"])
    assert "Beats the naive rules Not known" in text and "Gain over all the series" in text
    assert "no clear difference" not in text and "knew the covariates" not in text
    assert re.search(r"Beats the naive rules \d+ of \d+", words(files["index.html"]))


def test_chosen_series_come_first_and_open(model, analysis):
    page = BeautifulSoup(replace(analysis, first=("Shop 30",)).files()["index.html"], "html.parser")
    assert page.h2.text == "Shop 30" and page.select(".series[open]") == page.select(".series")[:1]
    with pytest.raises(WhmError, match="Did you mean 'Shop 30'"):
        model.analysis(series="Shop30")
    with pytest.raises(WhmError, match="at least one level"):
        model.analysis(level=None)


def test_saving_replaces_only_an_earlier_analysis(analysis, files, tmp_path):
    replace(analysis, title="earlier").save(tmp_path / "new")
    assert analysis.save(tmp_path / "new").read_bytes() == files["index.html"]
    (tmp_path / "backtest.csv").write_text("mine")
    with pytest.raises(WhmError, match=r"backtest\.csv"):
        analysis.save(tmp_path)
    assert not (tmp_path / "index.html").exists()
    assert (tmp_path / "backtest.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("source", "end", "episode", "now"),
    [
        ("small", 2, [0, 1, 4, 3], [3, 0, 2]),
        ("large", 2, [0, 300, 600, 900], [600, 0, 400]),
    ],
)
def test_now_is_rescaled_only_to_an_episode_of_another_size(source, end, episode, now):
    history = {"small": pd.Series([0.0, 1, 4, 3, 0, 2]), "large": pd.Series([0.0, 300, 600, 900])}
    analog = {"unique_id": "small", "analog_id": source, "start": 0, "end": end}
    lines = compare(history, analog, np.array(episode[-1:]))
    assert [list(line) for line in lines[:3]] == [[-2, -1, 0, 1], episode, now]
    assert lines.rescaled == (source == "large")


def test_a_plot_shows_every_level_and_covers_nothing(model):
    style = dict(matplotlib.rcParams)
    figure = model.plot(HOSTILE[3], level=[50, 80, 95])
    assert figure._repr_png_().startswith(b"\x89PNG") and dict(matplotlib.rcParams) == style
    above, *episodes = figure.axes
    assert above.get_title("left") == HOSTILE[3] and len(episodes) == 5
    labels = [text.get_text() for text in above.get_legend().get_texts()]
    assert labels[2:] == ["50% interval", "80% interval", "95% interval"]
    for legend in [above.get_legend(), *figure.subfigs[1].legends]:
        assert not any(legend.get_window_extent().overlaps(ax.bbox) for ax in figure.axes)
    assert all(max(ax.lines, key=lambda one: one.zorder).get_label() == "now" for ax in episodes)
