"""`whm analyze`, as a user runs it."""

import os
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from analog_data import heated, sales
from bs4 import BeautifulSoup
from commands import contents, finish, record, start

from whm_core import AnalogForecaster
from whm_tools.batch.cli import main
from whm_tools.batch.parameters import YourData
from whm_tools.batch.plan import defaults
from whm_tools.batch.shipped import ROOT
from whm_tools.reading.options import HELP
from whm_tools.studies.display import csv_bytes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = ["=HYPERLINK(1)", "<script>alert(1)</script>", r"../$\frac{$ 店"]


def test_many_series_get_a_summary_and_their_names_stay_text(tmp_path):
    data = pd.concat([sales(200, seed).rename(name) for seed, name in enumerate(NAMES)], axis=1)
    data["new"] = sales(5)
    data.iloc[-10:, 0] += 5000
    data.rename_axis("date").to_csv(tmp_path / "my sales.csv")
    options = ["--horizon", "7", "--level", "80", "95", "--no-diagnose", "--series", *NAMES[:2]]
    done = finish(start(tmp_path, "analyze", "my sales.csv", *options))
    assert done.returncode == 0, done.stderr
    folder = tmp_path / "outputs/analysis_my_sales"
    assert f"Page: {folder.resolve() / 'index.html'}" in done.stdout
    assert "new: There is no backtest: it has 5 rows" in done.stderr
    assert "\n=HYPERLINK(1): " in done.stderr
    assert not (tmp_path / "cache").exists()
    assert record(folder)["data"]["name"] == "my sales.csv"

    page = BeautifulSoup((folder / "index.html").read_bytes(), "html.parser")
    assert [name.text for name in page.select(".series[open] h2")] == NAMES[:2]
    assert len(page.select(".series")) == 4 and "95% high" in page.text

    forecast = pd.read_csv(folder / "forecast.csv")
    assert set(forecast["unique_id"]) == {"'=HYPERLINK(1)", *NAMES[1:], "new"}
    expected = AnalogForecaster(7).fit(data).predict([80, 95])
    # Windows are encoded in single precision, in batches that depend on the earlier questions.
    np.testing.assert_allclose(forecast.iloc[:, 2:], expected.iloc[:, 2:], rtol=1e-5)
    assert set(pd.read_csv(folder / "analogs.csv")["unique_id"]) == set(forecast["unique_id"])


def test_what_is_known_ahead_and_a_failure_that_keeps_the_earlier_page(tmp_path):
    data = heated(300)
    data[:-5].to_csv(tmp_path / "demand.csv", index=False)
    data[-5:].drop(columns="y").to_csv(tmp_path / "weather.csv", index=False)
    (tmp_path / "events.csv").write_text("event;ds\n<i>fair;2022-05-10\n<i>fair;2022-10-25\n")
    options = ["demand.csv", "--horizon", "5", "--covariates", "temp", "--output", "out"]
    known = ["--future", "weather.csv", "--events", "events.csv", "--holidays", "DE"]
    done = finish(
        start(tmp_path, "analyze", *options, *known, "--exclude", "2022-01", "--no-diagnose")
    )
    assert done.returncode == 0, done.stderr
    assert "y: The forecast beats the naive rules." in done.stdout
    analogs = pd.read_csv(tmp_path / "out/analogs.csv")
    assert "<i>fair" in analogs["why"][0] and ". temp " in analogs["why"][0]
    assert analogs["start"].min() >= "2022-02"
    assert "<i>fair" not in (tmp_path / "out/index.html").read_text("utf-8")

    before = contents(tmp_path / "out")
    done = finish(start(tmp_path, "analyze", *options))
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith(
        "whm: No series can be forecast. 'y': the covariate"
    )
    assert "Give it in --future" in done.stderr
    assert contents(tmp_path / "out") == before


def test_a_backbone_a_past_time_and_negative_values_are_asked_for_by_flags(tmp_path):
    falling = pd.Series(np.arange(120.0, 0, -1), pd.date_range("2024", periods=120), name="y")
    falling.rename_axis("date").to_csv(tmp_path / "stock.csv")
    (tmp_path / "mine.py").write_text(
        "def drift(past, future):\n"
        "    return [past['y'].iloc[-1] - 1 - step for step in range(len(future))]\n"
    )
    options = ["--backbone", "mine.py:drift", "--allow-negative", "--as-of", "2024-04-27"]
    done = finish(start(tmp_path, "analyze", "stock.csv", "--horizon", "7", *options))
    assert done.returncode == 0, done.stderr
    folder = tmp_path / "outputs/analysis_stock"
    forecast = pd.read_csv(folder / "forecast.csv")["forecast"]
    assert list(forecast) == pytest.approx([2, 1, 0, -1, -2, -3, -4], abs=0.5)
    assert "backbone_error" in pd.read_csv(folder / "backtest.csv")
    page = (folder / "index.html").read_text("utf-8")
    assert "As of Sat 27 Apr 2024, with every later" in page and "Other ways to pick" in page


def test_the_readmes_examples_run(tmp_path, monkeypatch):
    section = (ROOT / "README.md").read_text("utf-8").split("## Your own data")[1].split("\n## ")[0]
    data = sales(120).rename_axis("date").reset_index().assign(note="café")
    data.to_csv(tmp_path / "sales.csv", index=False, encoding="cp1252")
    (command,) = re.findall(r"^whm (.*)", section, re.M)
    done = finish(start(tmp_path, *shlex.split(command, comments=True)))
    assert done.returncode == 0, done.stderr
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", section, re.S)), namespace := {})
    folder = tmp_path / "outputs/analysis_sales"
    written = pd.read_csv(folder / "forecast.csv")["forecast"]
    assert list(written) == pytest.approx(list(namespace["model"].predict()["forecast"]))
    page = (folder / "index.html").read_text("utf-8")
    assert "set --encoding" in page and "set --encoding" in done.stderr


def test_the_commands_defaults_are_those_that_the_notebook_shows():
    shown = defaults("09_your_data")
    assert shown.keys() == YourData.model_fields.keys()
    needed = {name: shown[name] for name in ("notebook", "horizon")}
    assert YourData.check(needed) == YourData.check(shown)


def test_every_parameter_and_reading_option_has_a_flag(capsys):
    with pytest.raises(SystemExit):
        main(["analyze", "--help"])
    flags = {flag.replace("-", "_") for flag in re.findall(r"--([\w-]+)", capsys.readouterr().out)}
    others = {"notebook", "file", "output_dir", "reading", "diagnose"}
    assert flags >= {*HELP, *YourData.model_fields} - others


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "There is no file 'absent.csv'"),
        (["forecast.csv", "--horizon", "0"], "whm: --horizon cannot take 0"),
        (["forecast.csv", "--level", "100"], "whm: --level cannot take 100"),
        (["forecast.csv", "--duplicates", "lst"], "whm: --duplicates must be one of"),
        (["forecast.csv", "--sep", "::"], "whm: --sep must be one character"),
        (["forecast.csv", "--real-values", "x"], "whm: --real-values must be numbers"),
        (["forecast.csv", "--output", "."], "forecast.csv is in the way"),
    ],
)
def test_a_mistake_is_one_message_before_any_work(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "forecast.csv").write_text("mine")
    assert main(["analyze", "--horizon", "3", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == {"forecast.csv": b"mine"}
    assert "WHM_FLAGS" not in os.environ


def test_only_text_that_a_spreadsheet_would_run_is_marked():
    table = pd.DataFrame({"name": ["=1+1", "-2", "@a", " +b", "a=b"], "y": [-1.5] * 5})
    cells = csv_bytes(table).decode("utf-8-sig").splitlines()[1:]
    assert cells == [f"{name},-1.5" for name in ("'=1+1", "'-2", "'@a", "' +b", "a=b")]


@pytest.mark.parametrize(
    ("file", "name"),
    [("sales.2023.csv", "sales_2023"), ("a.b/sales.csv.GZ", "sales"), ("01.02.xlsx", "01_02")],
)
def test_a_folder_is_named_for_all_of_a_files_stem(file, name, tmp_path):
    (path := tmp_path / file).parent.mkdir(exist_ok=True)
    path.touch()
    given = YourData.check(defaults("09_your_data") | {"file": str(path)})
    assert given.folder_name == f"analysis_{name}"
