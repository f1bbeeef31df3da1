"""`whm analyze`, as a user runs it."""

import os
import re
import shlex

import pandas as pd
import pytest
from analog_data import heated, sales
from commands import contents, finish, record, start

from whm_core import AnalogForecaster
from whm_tools.batch.cli import main
from whm_tools.batch.parameters import YourData
from whm_tools.batch.plan import defaults
from whm_tools.batch.shipped import ROOT
from whm_tools.forecasting.export import csv_bytes
from whm_tools.reading.options import HELP

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = ["=HYPERLINK(1)", "<script>alert(1)</script>", r"../$\frac{$ 店"]


def test_many_series_get_a_summary_and_their_names_stay_text(tmp_path):
    data = pd.concat([sales(200, seed).rename(name) for seed, name in enumerate(NAMES)], axis=1)
    data["new"] = sales(20)
    data.iloc[-10:, 0] += 5000
    data.rename_axis("date").to_csv(tmp_path / "my sales.csv")
    options = ["--horizon", "7", "--level", "80", "95", "--no-diagnose", "--series", *NAMES[:2]]
    done = finish(start(tmp_path, "analyze", "my sales.csv", *options))
    assert done.returncode == 0, done.stderr
    folder = tmp_path / "outputs/analysis_my_sales"
    assert f"Page: {folder.resolve() / 'index.html'}" in done.stdout
    assert "new: Left out: it has 20 rows" in done.stderr
    assert "\n=HYPERLINK(1): Now has" in done.stderr
    assert not (tmp_path / "cache").exists()
    assert record(folder)["data"]["name"] == "my sales.csv"

    page = (folder / "index.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;alert(1)" in page and "import " not in page
    assert not re.search(r'(src|href)="(https?:)?//', page)
    parts = [
        "3 series",
        "Left out",
        "Now has no close precedent",
        "Where the episodes lie",
        "trusted?",
    ]
    assert all(part in page for part in parts) and "The backtest gave this warning" in page
    assert page.index("3 series") < page.index("Where the episodes lie") < page.index("trusted?")
    assert page.count("<section") == 2 and page.count("followed<br>") == 10 and len(page) < 1e6

    forecast = pd.read_csv(folder / "forecast.csv")
    assert set(forecast["unique_id"]) == {"'=HYPERLINK(1)", *NAMES[1:]}
    expected = AnalogForecaster(7).fit(data).predict([80, 95])
    assert forecast.iloc[:, 2:].to_numpy() == pytest.approx(expected.iloc[:, 2:].to_numpy())
    assert set(pd.read_csv(folder / "analogs.csv")["analog_id"]) == set(forecast["unique_id"])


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
    assert "y: Analogs help here." in done.stdout
    analogs = pd.read_csv(tmp_path / "out/analogs.csv")
    assert "<i>fair" in analogs["day_type"][0] and "Mean temp" in analogs["why"][0]
    assert analogs["start"].min() >= "2022-02"
    assert "<i>fair" not in (tmp_path / "out/index.html").read_text("utf-8")

    before = contents(tmp_path / "out")
    done = finish(start(tmp_path, "analyze", *options))
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith(
        "whm: No series can be forecast. 'y': its covariates"
    )
    assert "Pass them as --future" in done.stderr
    assert contents(tmp_path / "out") == before


def test_a_short_series_is_told_of_few_episodes_and_no_backtest(tmp_path):
    data = pd.concat([sales(400).rename("old"), sales(45, 1).rename("young")], axis=1, sort=True)
    data.rename_axis("date").to_csv(tmp_path / "shops.csv")
    options = ["--horizon", "7", "--no-diagnose", "--output", "out"]
    done = finish(start(tmp_path, "analyze", "shops.csv", *options))
    assert done.returncode == 0, done.stderr
    told = pd.read_csv(tmp_path / "out/warnings.csv").set_index(["unique_id", "kind"])["message"]
    listed = pd.read_csv(tmp_path / "out/analogs.csv")["unique_id"].value_counts()
    assert listed["old"] == 10 and ("old", "few episodes") not in told
    assert (
        told["young", "few episodes"] == f"There are {listed['young']} separate episodes, not 10."
    )
    assert "young: There is no backtest: it has 45 rows" in done.stderr
    assert list(pd.read_csv(tmp_path / "out/backtest.csv")["unique_id"]) == ["old"]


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
    assert "No two share an outcome" in page  # since 120 days are few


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
        (["forecast.csv", "--duplicates", "lst"], "whm: There is no rule for duplicates 'lst'"),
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
    cells = csv_bytes(table).decode("utf-8-sig").split("\r\n")[1:-1]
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
