import re
import shutil
from urllib.parse import unquote

import pandas as pd
import pytest

from whm_core.errors import WhmError
from whm_tools.batch import folders
from whm_tools.batch.report_pages import remove_report
from whm_tools.batch.runner import build_report
from whm_tools.batch.shipped import ROOT
from whm_tools.report.page import Page
from whm_tools.report.results import Results
from whm_tools.studies.claims import ledger
from whm_tools.studies.published import published

PATTERN = "Pattern's AnalogFutureMSE"
REFERENCE = ROOT / "outputs/reference"


def store(folder, metrics, origin="published", shipped_as="paper/x", comparisons=None, seeds=(0,)):
    folder.mkdir()
    metrics.drop(columns="source").to_csv(folder / "metrics.csv", index=False)
    if comparisons is not None:
        comparisons.to_csv(folder / "comparisons.csv", index=False)
    parameters = {"notebook": "03", "seeds": seeds}
    record = {"status": "finished", "shipped_as": shipped_as, "parameters": parameters}
    folders.write_record(folder, record | {"data": {"name": "Solar", "origin": origin}})


def judge(folder, claim=PATTERN):
    results = Results.read(folder)
    return (
        ledger(results.judged("metrics"), results.judged("comparisons"))
        .set_index("claim")
        .loc[claim]
    )


def test_with_no_runs_nothing_is_reproduced(tmp_path):
    results = Results.read(tmp_path)
    assert set(ledger(results.judged("metrics"), results.judged("comparisons"))["status"]) == {
        "not run"
    }


def test_the_published_figures_reproduce_themselves(tmp_path):
    store(tmp_path / "run", published())
    assert judge(tmp_path)["status"] == "reproduced"


@pytest.mark.parametrize("name", ["a", "z"])
def test_where_runs_overlap_the_one_with_more_seeds_is_judged_and_both_are_shown(tmp_path, name):
    store(tmp_path / "full", published(), seeds=[0, 1, 2])
    lone = published().query("metric == 'mse'")
    store(tmp_path / name, lone.assign(value=2 * lone["value"]))
    results = Results.read(tmp_path)
    assert results.judged("metrics")["value"].sum() == pytest.approx(published()["value"].sum())
    assert {"ETTh1", f"ETTh1 ({name})"} <= set(results.shown("metrics")["dataset"])


def test_a_claim_holds_only_on_the_tasks_run(tmp_path):
    store(tmp_path / "run", published().query("dataset == 'Solar' and horizon != '96'"))
    assert judge(tmp_path)["status"] == "holds on the 2 tasks run"
    assert "Traffic" in judge(tmp_path)["detail"]


@pytest.mark.parametrize(
    ("factor", "status"), [(1.039, "reproduced"), (1.041, "differs"), (0.959, "differs")]
)
def test_one_figure_outside_its_tolerance_makes_a_claim_differ(tmp_path, factor, status):
    metrics = published()
    metrics.loc[metrics["value"] == 0.2034, "value"] *= factor
    store(tmp_path / "run", metrics)
    assert judge(tmp_path, "Learned's AnalogFutureMSE")["status"] == status


@pytest.mark.parametrize(
    ("low", "high", "marks", "interval"),
    [
        (0.26, 0.28, "holds", "holds"),
        (0.1, 0.2, "holds", "differs"),
        (-0.1, 0.3, "differs", "differs"),
    ],
)
def test_significance_marks_and_intervals_are_judged(tmp_path, low, high, marks, interval):
    row = {"dataset": "Solar", "horizon": 24, "baseline": "saraf", "method": "learned"}
    row |= {"metric": "analog_mse", "scheme": "paper", "low": low, "high": high}
    row |= {"gain_percent": 50, "gain_low": 0, "gain_high": 60}
    store(tmp_path / "run", published()[:0], comparisons=pd.DataFrame([row]))
    assert judge(tmp_path, "Learned beats SARAF-Matched significantly on all 12 tasks")[
        "status"
    ].startswith(marks)
    assert judge(tmp_path, "The intervals for SARAF-Matched minus Learned")["status"].startswith(
        interval
    )


@pytest.mark.parametrize(
    ("origin", "shipped_as"),
    [
        ("published", None),
        ("published", "reduced/x"),
        ("unverified", "paper/x"),
        ("partial", "paper/x"),
        ("synthetic", "demo/x"),
    ],
)
def test_a_lesser_run_never_counts_however_well_it_agrees(tmp_path, origin, shipped_as):
    store(tmp_path / "run", published(), origin, shipped_as)
    assert judge(tmp_path)["status"] == "not run"


def test_a_quick_run_is_not_mixed_with_a_full_one(tmp_path):
    solar = published().query("dataset == 'Solar'")
    store(tmp_path / "full", solar)
    store(tmp_path / "a_quick", solar.assign(value=1.0), shipped_as=None)
    shown = Results.read(tmp_path).shown("metrics")
    assert set(shown["dataset"]) == {"Solar", "Solar (a_quick)"}
    assert shown.query("dataset == 'Solar'")["value"].tolist() == solar["value"].tolist()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text('{"format": 99}')
    with pytest.raises(WhmError, match="newer release"):
        Results.read(tmp_path)


def test_text_stays_text_in_every_export(tmp_path):
    name = "<b>a|b_ 5% & *c*"
    page = Page(tmp_path, "Summary")
    page.section("Part")
    page.table("t", name, name, pd.DataFrame({name: [name]}, pd.Index([name], name="dataset")))
    page.write()
    assert "<b>" not in (tmp_path / "index.html").read_text()
    assert r"| \<b\>a\|b\_ 5% \& \*c\* |" in (tmp_path / "index.md").read_text()
    assert r"b\_ 5\% \& " in (tmp_path / "tables/t.tex").read_text()
    assert pd.read_csv(tmp_path / "tables/t.csv").iloc[0].tolist() == [name, name]


@pytest.mark.parametrize(
    "run", ["data_solar", "mechanism_etth1", "similarities_solar", "guided_solar", "finance_sp500"]
)
def test_a_report_can_be_made_from_any_study_alone(tmp_path, run):
    shutil.copytree(REFERENCE / run, tmp_path / run)
    build_report(tmp_path)
    assert f"[{run}]({run}/" in (tmp_path / "index.md").read_text()


def test_the_reference_report_rebuilds_and_links_only_to_what_is_there(tmp_path):
    assert sum(path.stat().st_size for path in REFERENCE.rglob("*")) < 20e6
    copy = shutil.copytree(REFERENCE, tmp_path / "reference")
    build_report(copy)
    assert (copy / "index.md").read_text() == (REFERENCE / "index.md").read_text()
    html = (copy / "index.html").read_text()
    links = re.findall(r'href="([^#"]+)"', html) + re.findall(
        r"\]\((\S+?)\)", (copy / "index.md").read_text()
    )
    assert links
    assert [link for link in links if not (REFERENCE / unquote(link)).is_file()] == []
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]+)"', html))


@pytest.mark.parametrize(
    ("horizons", "status"), [([96], "not run"), ([96, 192, 336, 720], "holds")]
)
def test_a_mean_of_fewer_horizons_than_pfrps_is_not_judged(tmp_path, horizons, status):
    row = {"dataset": "ETTh1", "baseline": "dlinear", "method": "dlinear/pfrp_as_released"}
    row |= {"metric": "mse", "scheme": "paper", "low": 1, "high": 2}
    row |= {"gain_percent": 5, "gain_low": 4, "gain_high": 6}
    rows = pd.DataFrame([row | {"horizon": horizon} for horizon in (*horizons, "mean")])
    store(tmp_path / "run", published()[:0], comparisons=rows)
    claim = "PFRP lowers DLinear's MSE on all seven sets"
    assert judge(tmp_path, claim)["status"].startswith(status)


def test_an_outdated_report_takes_its_exports_with_it_and_nothing_else(tmp_path):
    page = Page(tmp_path, "A summary")
    page.section("A section")
    page.table("old", "A table", "Its caption", pd.DataFrame({"a": [1.0]}))
    page.write()
    (own := tmp_path / "tables/mine.csv").touch()
    remove_report(tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [own]
