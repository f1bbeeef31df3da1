"""The ledger's rules, and the tables that show them, on results that are made up to test them."""

import pandas as pd
import pytest

from whm_tools.studies import formatted, label, leaderboard, ledger, published, tables
from whm_tools.studies.pfrp import tables as pfrp

COLUMNS = ["dataset", "horizon", "baseline", "method", "metric", "scheme"]


def compared(baseline, method, datasets, horizons, gain, low, high, metric="analog_mse"):
    """The same result everywhere, against a baseline whose error is 100."""
    keys = [datasets, horizons, [baseline], [method], [metric], ["paper", "robust"]]
    rows = pd.MultiIndex.from_product(keys, names=COLUMNS).to_frame(index=False)
    return rows.assign(gain_percent=gain, gain_low=low, gain_high=high, low=low, high=high)


NO_TESTS = compared("a", "b", ["Solar"], ["24"], 1.0, 1.0, 1.0)[:0]


def claim(says, metrics=None, comparisons=NO_TESTS):
    claims = ledger(published()[:0] if metrics is None else metrics, comparisons)
    (found,) = (claim for claim in claims if claim.says.startswith(says))
    return found


def errors(rows, metric="mse"):
    table = pd.DataFrame(rows, columns=["horizon", "method", "variant", "value"])
    return table.assign(dataset="ETTh1", metric=metric)


def test_the_published_figures_agree_with_themselves_and_every_claim_has_a_check():
    claims = ledger(published(), NO_TESTS)
    assert {claim.status for claim in claims} == {"reproduced", "not run"}
    assert all(claim.checks for claim in claims)


def test_a_claim_holds_only_on_the_tasks_run():
    some = published().query("dataset == 'Solar' and horizon != '96'")
    assert claim("Pattern's AnalogFutureMSE", some).status == "holds in part"


@pytest.mark.parametrize(
    ("factor", "status"), [(1.039, "reproduced"), (1.041, "differs"), (0.959, "differs")]
)
def test_one_figure_outside_its_tolerance_makes_a_claim_differ(factor, status):
    metrics = published()
    metrics.loc[metrics["value"] == 0.2034, "value"] *= factor
    assert claim("Learned's AnalogFutureMSE, and", metrics).status == status


@pytest.mark.parametrize(
    ("gain", "low", "high", "status"),
    [(7.6, 0.1, 14.4, "reproduced"), (7.6, -3.8, 14.4, "not shown"), (-0.1, -3.8, 9, "differs")],
)
def test_that_one_method_beats_another_needs_an_interval_without_zero(gain, low, high, status):
    pair = "chronos", "chronos/pfrp_as_released"
    tests = compared(*pair, ["ETTh1"], ["96"], gain, low, high, "mse")
    tests.loc[tests["scheme"] == "paper", ["low", "gain_low"]] = 1  # which is not enough
    assert claim("PFRP improves a frozen", comparisons=tests).status == status


@pytest.mark.parametrize(
    ("low", "high", "marks", "interval"),
    [
        (0.26, 0.28, "holds in part", "holds in part"),
        (0.1, 0.2, "holds in part", "differs"),
        (-0.1, 0.3, "differs", "differs"),
    ],
)
def test_significance_marks_and_intervals_are_judged(low, high, marks, interval):
    tests = compared("saraf", "learned", ["Solar"], ["24"], 50, low, high)
    assert claim("Learned beats SARAF-Matched", comparisons=tests).status == marks
    assert claim("The intervals for SARAF", comparisons=tests).status == interval


def test_a_significant_gain_needs_the_robust_interval_too():
    tests = compared("saraf", "learned", ["Solar"], ["24"], 50, 1, 99)
    tests.loc[tests["scheme"] == "robust", ["low", "gain_low"]] = -1
    assert claim("Learned beats SARAF-Matched", comparisons=tests).status == "not shown"


@pytest.mark.parametrize(("gain", "status"), [(-1, "holds in part"), (1, "differs")])
def test_that_a_method_is_no_better_is_no_claim_of_a_loss(gain, status):
    tests = compared("shuffled", "learned", ["Weather"], ["24"], gain, -9, 9)
    assert claim("On Weather and Exchange, true", comparisons=tests).status == status


def test_a_pfrp_that_does_nothing_differs_even_where_its_errors_agree():
    alone = published().query("dataset == 'ETTm1' and variant == ''")
    switched_off = pd.concat([alone, alone.assign(variant="pfrp_as_released")])
    found = claim("DLinear's and SparseTSF's errors with PFRP", switched_off)
    assert [check.ours for check in found.misses] == ["+0.00%"] * 2
    assert sum(check.status == "agrees" for check in found.checks) == 4


@pytest.mark.parametrize(
    ("datasets", "low", "status"),
    [
        (["Solar"], 1, "not run"),  # 3 of 3 could still become 8 of 12
        (["Solar", "Exchange"], -1, "differs"),  # 0 of 6 could not
        (["Solar", "Exchange", "Traffic"], 1, "differs"),  # and 9 are too many already
    ],
)
def test_a_count_is_open_until_the_tasks_run_rule_it_out(datasets, low, status):
    tests = compared("pattern", "pattern_context", datasets, ["24", "48", "96"], 2, low, 3)
    assert claim("How many of those", comparisons=tests).status == status


@pytest.mark.parametrize(("sign", "status"), [(1, "holds in part"), (-1, "differs")])
def test_the_fusion_weight_must_rise_with_periodicity(sign, status):
    score = published().query("metric == 'periodicity'")
    weight = score.assign(method="dlinear", variant="pfrp_as_released", metric="fusion_weight")
    assert claim("The more periodic", weight.assign(value=sign * score["value"])).status == status


def test_means_of_the_published_tasks_are_those_that_the_papers_print():
    solar = tables.drivers(published()).xs("paper", axis=1, level=1).loc["Solar"]
    assert solar.round(1).tolist() == [0.9, 7.1, 70.5, 25.3]  # Table 2
    table_3 = tables.horizon_means(tables.beside_paper(published(), tables.SIMILARITIES))
    exchange = table_3.xs("paper", axis=1, level=1).loc["Exchange"]
    assert exchange.round(4).tolist() == [0.1258, 0.1272, 0.1035, 0.1206, 0.1299, 0.1136]
    headline = pfrp.mean_gains(published())["paper's on all seven %"]
    assert headline.round(1).tolist()[:2] == [8.4, 7.1]


@pytest.mark.parametrize(("horizon", "status"), [("96", "not run"), ("mean", "holds in part")])
def test_pfrps_gain_is_that_of_the_mean_of_all_four_horizons(horizon, status):
    metrics = errors([(horizon, "dlinear", "", 200), (horizon, "dlinear", "pfrp_as_released", 180)])
    tests = compared("dlinear", "dlinear/pfrp_as_released", ["ETTh1"], ["mean"], 5, 4, 30, "mse")
    assert claim("PFRP lowers DLinear's", metrics, tests).status == status
    gains = pfrp.against_noise(metrics, tests, "robust")
    expected = [10, 2, 15, 100 * (1 - 0.1122 / 0.1160)] if horizon == "mean" else []
    assert gains.to_numpy().ravel().tolist() == pytest.approx(expected)


def test_our_best_is_chosen_on_validation():
    test = errors([("mean", "guide", "", 1), ("mean", "scenarios", "", 2)])
    validation = errors([("mean", "guide", "", 2), ("mean", "scenarios", "", 1)], "validation_mse")
    best = pfrp.our_best(pd.concat([test, validation])).loc["ETTh1"]
    assert best[["chosen on validation", "MSE", "its MSE"]].tolist() == ["Scenarios", 2, 0.0766]


@pytest.mark.parametrize(("mse", "outcome"), [(0.07, "win"), (0.075, "tie"), (0.08, "loss")])
def test_a_gap_to_the_published_best_within_seed_noise_is_a_tie(mse, outcome):
    fused = "mean", "sparsetsf", "pfrp_as_released"  # published as 0.0766
    metrics = [
        errors([("mean", "guide", "", mse), (*fused, 0.08)]),
        errors([("mean", "guide", "", 1)], "validation_mse"),
        errors([(*fused, 0.001)], "mse_seed_std"),  # a noise of 2√2 × 0.001 / 0.08 = 3.5%
    ]
    assert pfrp.our_best(pd.concat(metrics)).loc["ETTh1", "outcome"] == outcome


@pytest.mark.parametrize(("side", "row"), [("baseline", "my_rule"), ("method", "Pattern")])
def test_a_leaderboard_ranks_each_task_and_shows_the_gain_on_the_other_row(side, row):
    rows = [("96", "pattern", "", 4), ("96", "my_rule", "", 3), ("24", "pattern", "", 1.0)]
    tests = compared("pattern", "my_rule", ["ETTh1"], ["96"], 25.0, 20.0, 30.0)
    against = {side: {"baseline": "pattern", "method": "my_rule"}[side]}
    board = formatted(leaderboard(errors(rows, "analog_mse"), tests, **against)).loc["ETTh1"]
    assert list(board.index) == [("96", "my_rule"), ("96", "Pattern"), ("24", "Pattern")]
    assert board.loc[board["gain %"] != "–", "gain %"].to_dict() == {("96", row): "25.0"}


def test_neither_a_heading_nor_a_users_name_is_interpreted():
    table = pd.DataFrame({"share %": [0.12345], "other": [0.12345]})
    assert formatted(table, {"other": 1}).iloc[0].tolist() == ["0.1235", "0.1"]
    assert label("my_rule/wide_pfrp") == "my_rule/wide_pfrp"
