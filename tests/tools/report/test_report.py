import json
import re
import shutil
import subprocess
from urllib.parse import unquote

import pandas as pd
import pytest

from whm_core.errors import WhmError
from whm_tools.batch import folders
from whm_tools.batch.runner import build_report
from whm_tools.batch.shipped import ROOT
from whm_tools.report import FIRST_PAPER, Page, Results, lay_out, scoreboard
from whm_tools.studies import latex, ledger, published, tables
from whm_tools.studies.claims import marked_cells

PATTERN = "Pattern's AnalogFutureMSE"
REFERENCE = ROOT / "outputs/reference"


def store(folder, metrics, origin="published", shipped_as="paper/x", files=(), **parameters):
    folder.mkdir()
    metrics.drop(columns="source").to_csv(folder / "metrics.csv", index=False)
    record = {"status": "finished", "shipped_as": shipped_as, "files": list(files)}
    record |= {"parameters": {"notebook": FIRST_PAPER[1], "seeds": [0]} | parameters}
    record |= {"commit": None, "seconds": 1, "figures": {}}
    folders.write_record(folder, record | {"data": {"name": "Solar", "origin": origin}})


def judge(folder):
    results = Results.read(folder)
    return ledger(results.judged("metrics"), results.judged("comparisons"))


def status(folder, says=PATTERN):
    return {claim.says: claim.status for claim in judge(folder)}[says]


def page_of(folder):
    return lay_out(Results.read(folder), judge(folder))


def test_with_no_runs_nothing_is_reproduced(tmp_path):
    assert {claim.status for claim in judge(tmp_path)} == {"not run"}


@pytest.mark.parametrize("name", ["a", "z"])
def test_where_runs_overlap_the_one_with_more_seeds_is_judged_and_both_are_shown(tmp_path, name):
    store(tmp_path / "full", published(), seeds=[0, 1, 2])
    lone = published().query("metric == 'mse'")
    store(tmp_path / name, lone.assign(value=2 * lone["value"]))
    results = Results.read(tmp_path)
    assert status(tmp_path) == "reproduced"
    assert results.judged("metrics")["value"].sum() == pytest.approx(published()["value"].sum())
    assert {"ETTh1", f"ETTh1 ({name})"} <= set(results.shown(*FIRST_PAPER)[0]["dataset"])


@pytest.mark.parametrize(
    ("origin", "shipped_as"),
    [
        ("published", None),
        ("published", "reduced/x"),
        *((origin, "paper/x") for origin in ("unverified", "partial", "user", "mixed")),
        ("synthetic", "demo/x"),
    ],
)
def test_a_lesser_run_is_shown_but_never_beside_the_paper(tmp_path, origin, shipped_as):
    store(tmp_path / "run", published(), origin, shipped_as)
    results = Results.read(tmp_path)
    assert results.judged("metrics").empty
    table = tables.beside_paper(results.shown(*FIRST_PAPER)[0], tables.CONTROLS)
    assert table.loc[("Solar (run)", "24"), "Learned"] == 0.2034
    assert table.columns.nlevels == 1


def test_a_quick_run_is_not_mixed_with_a_full_one(tmp_path):
    solar = published().query("dataset == 'Solar'")
    store(tmp_path / "full", solar)
    store(tmp_path / "a_quick", solar.assign(value=1.0), shipped_as=None)
    shown, _ = Results.read(tmp_path).shown(*FIRST_PAPER)
    assert set(shown["dataset"]) == {"Solar", "Solar (a_quick)"}
    assert shown.query("dataset == 'Solar'")["value"].tolist() == solar["value"].tolist()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text('{"format": 99}')
    with pytest.raises(WhmError, match="newer release"):
        Results.read(tmp_path)


def test_what_was_not_run_is_worked_out_from_the_parameter_files(tmp_path):
    none = published()[:0]
    store(tmp_path / "a", none, shipped_as="paper/confirmatory_solar", horizons=[48])
    store(tmp_path / "b", none, shipped_as="paper/confirmatory_exchange", horizons=[24, 48, 96])
    missing = Results.read(tmp_path).missing().set_index("run")["missing"]
    assert missing["confirmatory_solar"] == "H = 24, 96"
    assert missing["confirmatory_traffic"] == "all of it"
    assert "confirmatory_exchange" not in missing


def test_a_miss_comes_first_links_to_its_table_and_is_marked_there(tmp_path):
    metrics = published()
    metrics.loc[metrics["value"] == 0.8337, "value"] = 0.8765  # Candidate Prior, Solar, H = 48
    store(tmp_path / "run", metrics)
    page = page_of(tmp_path)
    page.write("A summary")
    first = page.tables["ledger"].iloc[0]
    assert (first["claim"], first["status"].text) == (
        "Candidate Prior's AnalogFutureMSE",
        "differs",
    )
    assert first["tolerance"] == "Each figure is within 0.1%, or within 0.00015"
    assert first["where"].link == "#table_1"
    table = re.search(r'data-table="table_1".*?</table>', (tmp_path / "index.html").read_text())
    assert re.findall('<mark title="differs">(.*?)</mark>', table[0]) == ["0.8765"]
    assert "| **0.8765** | 0.8337 |" in (tmp_path / "index.md").read_text()


def test_each_figure_and_each_miss_of_the_reference_is_a_cell_of_its_claims_tables():
    claims = judge(REFERENCE)
    shown = lay_out(Results.read(REFERENCE), claims).tables
    for claim in claims:
        for miss in claim.misses:
            if miss.horizon != "all":  # a count of tasks is no one cell
                assert any(marked_cells(shown[name], [miss]) for name in claim.tables), miss
    figures = [
        (claim, check)
        for claim in claims
        for check in claim.checks
        if check.status != "not run" and check.rule.startswith("each figure")
    ]
    assert len(figures) > 200
    for claim, check in figures:
        cells = [
            shown[name].iat[place]
            for name in claim.tables
            for place in marked_cells(shown[name], [check])
        ]
        assert float(check.ours) in [pytest.approx(cell, rel=1e-3) for cell in cells], check


def test_a_report_with_nothing_to_judge_opens_on_its_results(tmp_path):
    shutil.copytree(REFERENCE / "confirmatory_synthetic_walk", tmp_path / "walk")
    page_of(tmp_path).write("A summary")
    assert re.findall("^## (.*)", (tmp_path / "index.md").read_text(), re.M)[0] == "Main results"


def test_a_researchers_leaderboard_is_ranked_and_keeps_a_method_that_failed(tmp_path):
    settings = {"notebook": "08", "holdout": "test"}
    store(tmp_path / "mine", published()[:0], "user", None, ["leaderboard.csv"], **settings)
    rows = {
        "method": ["NA", "query_blind", "tail"],
        "source": ["yours", "null", "yours"],
        "settings": ["{}", "{}", json.dumps({"steps": 6})],
        "audit": ["not audited", "", "passed"],
        "note": ["It raised.", "", ""],
        "value": [None, 0.5, 0.25],
    }
    gains = {
        f"{side}gain_{end}": 1.0 for side in ("", "null_") for end in ("percent", "low", "high")
    }
    task = {"dataset": "mine.csv", "horizon": 24, "metric": "crps"}
    pd.DataFrame(rows | gains | task).to_csv(tmp_path / "mine/leaderboard.csv", index=False)
    table = page_of(tmp_path).show("mine_crps").loc["mine.csv", "24"]
    assert table[["CRPS", "source", "note"]].reset_index().to_numpy().tolist() == [
        ["tail", "0.2500", "yours", "–"],
        ["Null (typical futures)", "0.5000", "null", "–"],
        ["NA", "–", "yours", "It raised."],
    ]


def write_scores(folder, *rows):
    (folder / "scoreboard").mkdir()
    heading = "task,model,source,relative_loss,coverage_80,cpu_seconds"
    (folder / "scoreboard/scores.csv").write_text("\n".join([heading, *rows]))


def test_a_model_that_lacks_a_task_is_set_beside_the_leader_on_its_own_tasks(tmp_path):
    write_scores(
        tmp_path,
        *("a,Chronos-2,here,0.2,0.7,3", "b,Chronos-2,here,0.8,0.9,4"),
        *("a,Leader,published,0.25,,", "b,Leader,published,1,,", "a,Chronos-2,published,0.3,,"),
    )
    scores = scoreboard.read_scores(tmp_path)
    means = scoreboard.by_task(scores).loc["geometric mean"].dropna().to_dict()
    assert means == pytest.approx({"Chronos-2": 0.4, "Leader (published)": 0.5})
    models = scoreboard.by_model(scores)
    assert models.loc["Chronos-2"].tolist() == pytest.approx([2, 0.4, 0.8, 2, 0.8, 7])
    assert models.loc["Chronos-2 (published)"].dropna().tolist() == pytest.approx([1, 0.3, 1.2, 0])
    build_report(tmp_path)
    assert "figures/scoreboard.png" in (tmp_path / "index.md").read_text()


@pytest.mark.parametrize("rows", [["a,M,here,good,,"], ["a,M,here,1,,"] * 2])
def test_a_damaged_scoreboard_is_named(tmp_path, rows):
    write_scores(tmp_path, *rows)
    with pytest.raises(WhmError, match=r"scores\.csv is not a scoreboard"):
        scoreboard.read_scores(tmp_path)


def one_table(folder, name, text="Text"):
    page = Page(folder)
    page.section("Part")
    page.findings(text)
    page.table(name, pd.DataFrame({text: [text]}, pd.Index([text], name="dataset")), text, text)
    page.write(text)


def test_text_stays_text_in_every_export(tmp_path):
    name = "=<b>a|b_ 5% & *c*"
    one_table(tmp_path, "t", name)
    assert "<b>" not in (tmp_path / "index.html").read_text()
    assert r"| =\<b\>a\|b\_ 5% \& \*c\* |" in (tmp_path / "index.md").read_text()
    assert r"b\_ 5\% \& " in (tmp_path / "tables/t.tex").read_text()
    sheet = pd.read_csv(tmp_path / "tables/t.csv")
    assert [sheet.columns[1], *sheet.iloc[0]] == [f"'{name}"] * 3


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_of_any_name_compiles(tmp_path):
    names = ["[a]", "*b", r"\input{c} #$%&~^_<|>", "d\n\ne × − †"]
    table = pd.DataFrame({(name, name): names for name in names}, pd.Index(names, name=names[2]))
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(start + latex(table) + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "t.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_a_report_replaces_its_own_files_and_no_others(tmp_path):
    one_table(tmp_path, "old")
    (own := tmp_path / "tables/mine.csv").write_text("Mine")
    one_table(tmp_path, "new")
    assert {path.stem for path in (tmp_path / "tables").iterdir()} == {"mine", "new"}
    with pytest.raises(WhmError, match=r"mine\.csv"):
        one_table(tmp_path, "mine")
    assert own.read_text() == "Mine"


@pytest.mark.parametrize(
    "run",
    ["data_solar", "similarities_solar", "guided_solar", "finance_sp500", "pfrp_etth1_chronos"],
)
def test_a_report_can_be_made_from_any_study_alone(tmp_path, run):
    shutil.copytree(REFERENCE / run, tmp_path / run)
    build_report(tmp_path)
    assert f"[{run}]({run}/" in (tmp_path / "index.md").read_text()


def test_the_reference_report_rebuilds_and_links_only_to_what_is_there(tmp_path):
    sizes = [path.stat().st_size for path in REFERENCE.rglob("*")]
    assert sum(sizes) < 20e6
    assert max(sizes) < 2e6
    assert not list(REFERENCE.glob("*.failed"))
    copy = shutil.copytree(REFERENCE, tmp_path / "reference")
    build_report(copy)
    html, markdown = ((copy / f"index.{kind}").read_text() for kind in ("html", "md"))
    assert markdown == (REFERENCE / "index.md").read_text()
    links = re.findall(r'href="([^#"]+)"', html) + re.findall(r"\]\(([^#\s]+?)\)", markdown)
    assert links
    assert [link for link in links if not (REFERENCE / unquote(link)).is_file()] == []
    assert set(re.findall(r'href="#([^"]+)"', html)) <= set(re.findall(r' id="([^"]+)"', html))
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]+)"', html))
