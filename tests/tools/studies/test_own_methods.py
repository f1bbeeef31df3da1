"""A researcher's methods, from their file to the leaderboard."""

import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from in_process import metrics_of, opened

from whm_core import cache
from whm_core.errors import WhmError
from whm_core.evaluation import select
from whm_core.protocol import make_task
from whm_core.studies import Effort, evaluate, paper_methods
from whm_tools.batch import YourRetriever
from whm_tools.batch.plan import defaults
from whm_tools.batch.shipped import ROOT
from whm_tools.studies import own_methods

EFFORT = Effort(max_epochs=1, max_windows=500)
RULES = """
import os
import numpy as np
from beside import last
from whm_core.protocol import Neighbours
from whm_core.retrieval import Index

class Tail:
    seeded, batched = False, True

    def __init__(self, steps=6):
        self.steps = steps

    def keys(self, windows):
        return last(windows.past, self.steps)

    def fit(self, history, seed):
        memory, k = history.memory, history.settings.k
        index = Index(memory, self.keys(memory), by="distance", scope="same")
        return lambda q: Neighbours(memory, index.search(q, self.keys(q), k).index)

class Peeks(Tail):
    def keys(self, windows):
        return np.roll(super().keys(windows), -1, axis=0)

HELD = np.zeros(1000)

class Holds(Tail):
    def keys(self, windows):
        return super().keys(windows) + HELD[0]

class Raises(Tail):
    def keys(self, windows):
        return {}["volume"]

class Dies(Tail):
    def keys(self, windows):
        os._exit(1)

METHODS = {"tail": Tail, "peeks": Peeks, "holds": Holds(), "raises": Raises, "misspelt": Tail}
METHODS |= {"number": 3, "instance": Tail(), "dies": Dies}
"""
BESIDE = """
def last(past, steps):
    assert steps <= past.shape[1], "too long"
    return past[:, -steps:] - past[:, -1:]
"""
GRID = {"tail": {"steps": [1, 12, 99]}, "misspelt": {"stepz": [1, 2]}, "tial": {"steps": [2]}}
GRID |= {"instance": {"steps": [2]}}


@pytest.fixture(scope="module")
def methods(tmp_path_factory):
    (home := tmp_path_factory.mktemp("rules")).joinpath("rules.py").write_text(RULES)
    (home / "beside.py").write_text(BESIDE)
    return own_methods.read_methods(home / "rules.py")


@pytest.fixture(scope="module")
def ranking(methods, series, task):
    some = {name: method for name, method in methods.items() if name != "dies"}
    return own_methods.rank(some, series, [task], grid=GRID, effort=EFFORT, jobs=1)


def rows_of(ranking, metric="analog_mse"):
    return select(ranking.leaderboard, metric=metric).set_index("method")


def test_the_winner_on_validation_is_tested_beside_pattern_and_the_null(
    ranking, methods, task, task_with
):
    def error(task, retriever):
        return evaluate([task], {"one": retriever}, jobs=1)["analog_mse"].mean()

    tried = select(ranking.tuning, method="tail").set_index("settings")
    for steps in (1, 12):
        expected = error(task_with(holdout="validation"), methods["tail"](steps))
        assert tried.loc[f"steps={steps}", "value"] == pytest.approx(expected)
    assert tried["chosen"].tolist() == [False, True, False]
    assert "too long (last, line 3 of beside.py)" in tried.loc["steps=99", "note"]

    board = rows_of(ranking)
    assert board.loc["tail", ["settings", "audit", "note"]].tolist() == ["steps=12", "passed", ""]
    assert board.loc["tail", "value"] == pytest.approx(error(task, methods["tail"](12)))
    assert board.loc["learned", "settings"] == "max_epochs=1"
    for metric, null in own_methods.NULLS.items():
        board = rows_of(ranking, metric)
        for column, baseline in (("gain_percent", "pattern"), ("null_gain_percent", null)):
            gain = 100 * (1 - board.loc["tail", "value"] / board.loc[baseline, "value"])
            assert board.loc["tail", column] == pytest.approx(gain)
        assert board.loc["tail", "null_gain_low"] < gain < board.loc["tail", "null_gain_high"]


@pytest.mark.parametrize(("holdout", "first_row"), [("test", 720), ("validation", 630)])
def test_no_scored_row_bears_on_the_choice(methods, series, settings, holdout, first_row):
    values = series.values.copy()
    values[first_row:] *= -3
    trials = []
    for one in (series, replace(series, values=values)):
        task = make_task(one, replace(settings, holdout=holdout))
        assert task.queries.anchor.min() >= first_row
        entry = own_methods.Entry(task, "tail", methods["tail"])
        trials.append(own_methods._tuned(entry, {"steps": [2, 12]}, one, "crps", [0], 1)[1])
    assert trials[0] == trials[1]


@pytest.mark.parametrize(
    ("method", "audit", "note"),
    [
        ("peeks", "LEAKS", "data from after the query"),
        ("holds", "not audited", "it uses `HELD`"),
        ("raises", "", r"KeyError: 'volume' \(keys, line \d+ of rules.py\)"),
        ("misspelt", "", "no setting 'stepz'. Did you mean 'steps'"),
        ("tial (grid)", "", "Did you mean 'tail'"),
        ("number", "", "3 is no retriever"),
        ("instance", "", "give its class"),
    ],
)
def test_a_fault_is_named_and_costs_no_other_method(ranking, method, audit, note):
    board = rows_of(ranking)
    assert board.loc[method, "audit"] == audit
    assert re.search(note, board.loc[method, "note"])
    assert np.isnan(board.loc[method, "value"]) == (not audit)
    assert board.loc[["tail", *EFFORT.methods()], "value"].notna().all()
    assert (f"{method} ({audit})" in ranking.latex()) == bool(audit)


def test_a_files_code_reaches_workers_and_built_in_methods_are_not_run_again(
    ranking, methods, series, task, monkeypatch
):
    stored = cache.stored_files()
    monkeypatch.setattr(own_methods, "leak_audit", lambda *_, **__: ranking.audits[:0])
    some = {"dies": methods["dies"], "tail": methods["tail"](12)}
    board = rows_of(own_methods.rank(some, series, [task], effort=EFFORT, jobs=2))
    assert "could not be run by a worker" in board.loc["dies", "note"]
    assert board["value"].drop("dies").equals(rows_of(ranking)["value"][board.index.drop("dies")])
    assert cache.stored_files() == stored


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:", r"rules.py could not be run. SyntaxError: .*line 1"),
        ("\nimport no_such_library", r"No module named 'no_such_library' .*line 2 of rules.py"),
        ("raise SystemExit(0)", "could not be run"),
        ("methods = {'a': int}", "must name its methods"),
        ("METHODS = {'pattern': int}", "cannot be named 'pattern'"),
        ("METHODS = {'a/b': int}", "cannot be named 'a/b'"),
    ],
)
def test_a_bad_file_stops_before_any_work(tmp_path, series, task, text, message):
    (tmp_path / "rules.py").write_text(text)
    with pytest.raises(WhmError, match=message):
        own_methods.rank(own_methods.read_methods(tmp_path / "rules.py"), series, [task])


def test_a_sweep_pairs_each_value_with_the_tasks_own_on_validation(series, task, task_with):
    values = {"k": [1], "pool_size": [8], "lookback": [12, 34], "temperature": [2]}
    methods = paper_methods("pattern", "learned", max_epochs=1)
    table = select(own_methods.sweep(methods, series, task, values, jobs=1), metric="analog_mse")
    assert set(table["dataset"]) == {"synthetic_validation"}
    assert set(select(table, setting="temperature")["method"]) == {"learned"}
    usual = {"k": 4, "pool_size": 20, "lookback": 24, "temperature": 0.5}
    for (_, setting), rows in table.set_index("at").groupby(["method", "setting"]):
        gains = 100 * (1 - rows["value"].drop(usual[setting]) / rows["value"][usual[setting]])
        np.testing.assert_allclose(rows["gain_percent"].dropna(), gains, atol=1e-6)
    alone = evaluate([task_with(k=1, holdout="validation")], paper_methods("pattern"), jobs=1)
    found = select(table, method="pattern", setting="k")["value"].iloc[0]
    assert found == pytest.approx(alone["analog_mse"].mean())
    too_long = own_methods.sweep(methods, series, task, {"lookback": [800]}, jobs=1)
    assert too_long["note"].str.contains("with lookback 800").all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sweep": {"pool": [5]}}, "no setting to sweep 'pool'"),
        ({"sweep": {"k": [500]}}, "more than pool_size"),
        ({"sweep": {"temperature": [0]}}, "greater than 0"),
    ],
)
def test_a_bad_sweep_stops_before_any_work(given, message):
    with pytest.raises(WhmError, match=message):
        YourRetriever.check(defaults("08_your_retriever") | given)


def test_the_notebook_says_that_a_rule_leaks_and_claims_nothing_for_it(tmp_path, capsys):
    small = {"max_windows": 500, "lookback": 24}
    with opened("08_your_retriever", small, tmp_path) as (cells, run):
        for number, cell in enumerate(cells):
            ahead = "past + tasks[0].values[0, -1:] * past**2"  # the last row lies after every cut
            cells[number] = cell.replace("(past - past[:, -1:]) *", f"({ahead}) *")
            run(cells[number])
    conclusion = capsys.readouterr().out
    assert "on the validation rows of synthetic:\n- LEAKS" in conclusion
    assert "passed" not in conclusion and "beats" not in conclusion
    assert pd.read_csv(tmp_path / "audit.csv")["changed"].all()


@pytest.fixture(scope="module")
def manuals_run(tmp_path_factory, series):
    """The manual's two files, on a file alone, since the benchmarks may not be here."""
    home, page = tmp_path_factory.mktemp("manual"), ROOT / "docs/your-retriever.md"
    (rules,) = re.findall(r"```python\n(# rules.py.*?)```", page.read_text("utf-8"), re.S)
    (home / "rules.py").write_text(rules, "utf-8")
    columns = pd.DataFrame(series.values[:, :2], series.times, ["north", "south"])
    columns.rename_axis("time").to_csv(data := home / "R&D_50%.csv")
    given = yaml.safe_load("".join(re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.S)))
    given |= {"methods": str(home / given["methods"]), "datasets": [str(data)], "horizons": [8]}
    given |= {"lookback": 24, "pool_size": 50, "max_windows": 500}
    given["sweep"] = {"k": given["sweep"]["k"][:1]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHM_CACHE_DIR", str(home / "cache"))
        metrics_of("08_your_retriever", given, home / "run")
    return home


def test_the_manuals_methods_are_ranked_on_a_file_of_which_nothing_is_cached(manuals_run):
    board = pd.read_csv(manuals_run / "run/leaderboard.csv")
    own = select(board, source="yours", metric="analog_mse").set_index("method")
    assert own["audit"].to_dict() == {"embedding": "passed", "squared": "passed"}
    assert own.loc["embedding", "settings"] in ("size=2", "size=16")
    assert own.loc["embedding", "null_gain_low"] > 0
    assert board["value"].notna().all() and set(board["dataset"]) == {"R&D_50%.csv"}
    assert pd.read_csv(manuals_run / "run/sweep.csv")["value"].notna().all()
    assert not (manuals_run / "cache").exists()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no TeX on this machine")
def test_the_latex_tables_compile(manuals_run):
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (manuals_run / "paper.tex").write_text(start + r"\input{run/leaderboard}\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=manuals_run, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert (manuals_run / "run/leaderboard.tex").read_text("utf-8").count(r"\caption") == 5
