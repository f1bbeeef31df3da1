"""Every table of the report, built from a folder's results and set out as `contents.yaml` says."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import yaml

from whm_core.evaluation.comparisons import truth_check
from whm_tools.report import scoreboard
from whm_tools.report.page import Cell, Page
from whm_tools.report.results import Results
from whm_tools.studies import tables
from whm_tools.studies.claims import AGREES, NOT_RUN, Claim, marked_cells
from whm_tools.studies.finance import tables as finance
from whm_tools.studies.names import metric_label
from whm_tools.studies.pfrp import tables as pfrp

FIRST_PAPER = "02_mechanism_study", "03_confirmatory_suite", "04_alternative_similarities"
FINANCE, PFRP, GUIDED = "05_finance_case_study", "06_pfrp_comparison", "07_guided_retrieval"
_LEADERBOARD = (
    "These are scores on the {holdout} queries, and lower is better. Any settings were chosen on "
    "validation. The first gain is over Pattern, and the second over a null that never reads the "
    "query. Each has a paired 95% interval. None of this is judged against a paper."
)

Tables = dict[str, pd.DataFrame]


def lay_out(results: Results, claims: Sequence[Claim]) -> Page:
    """A page with every table that the results allow. The notebook adds what they show."""
    scores = scoreboard.read_scores(results.folder)
    built = {
        **_first_paper(*results.shown(*FIRST_PAPER)),
        **_finance(*results.shown(FINANCE)),
        **_pfrp(*results.shown(PFRP)),
        **_guided(*results.shown(GUIDED)),
        "scoreboard_models": scoreboard.by_model(scores),
        "scoreboard_tasks": scoreboard.by_task(scores),
        "failed": results.failed(),
        "runs": results.finished(),
        "missing": results.missing(),
    }
    built |= _ledger(claims, built)
    page = Page(results.folder)
    for section, entries in yaml.safe_load(
        Path(__file__).with_suffix(".yaml").read_bytes()
    ).items():
        page.section(section)
        for name, words in entries.items():
            misses = [check for claim in claims if name in claim.tables for check in claim.misses]
            page.table(name, built[name], marks=marked_cells(built[name], misses), **words)
    page.section("Your methods")
    for run in results.runs:
        if "leaderboard.csv" in run.record["files"]:
            board, name = tables.read_table(run.folder / "leaderboard.csv"), run.folder.name
            caption = _LEADERBOARD.format(holdout=run.record["parameters"]["holdout"])
            for metric in board["metric"].unique():
                title = f"{name}: {metric_label(metric)}"
                page.table(f"{name}_{metric}", tables.ranked(board, metric), title, caption)
    page.section("Figures of each run")
    for run in results.runs:
        for name, caption in run.record["figures"].items():
            stem = f"{run.folder.name}/figures/{name}"
            page.stored_figure(stem, f"{run.folder.name}: {name}", caption)
    return page


def _ledger(claims: Sequence[Claim], built: Tables) -> Tables:
    rows, checks = [], []
    for number, claim in enumerate((c for c in claims if c.status != NOT_RUN), start=1):
        agreeing = [check for check in claim.checks if check.status == AGREES]
        run, anchor = [*claim.misses, *agreeing], f"claim-{number}"
        table = next((name for name in claim.tables if not built[name].empty), anchor)
        rows.append(
            {
                "no.": number,
                "claim": claim.says,
                "where": Cell(claim.where, link=f"#{table}"),
                "status": Cell(claim.status, status=claim.status),
                "checks that agree": Cell(f"{len(agreeing)} of {len(run)}", link=f"#{anchor}"),
                "tolerance": claim.rules,
                "first miss": str(claim.misses[0]) if claim.misses else None,
                "not run on": claim.not_run_on or None,
            }
        )
        checks += [
            {
                "no.": Cell(str(number), anchor=None if place else anchor),
                "dataset": check.dataset,
                "horizon": check.horizon,
                "what": check.what,
                "ours": Cell(check.ours, status=None if check.status == AGREES else check.status),
                "paper": check.paper,
                "tolerance": check.rule,
                "status": check.status,
            }
            for place, check in enumerate(run)
        ]
    unsettled = [
        {"claim": c.says, "where": c.where, "tolerance": c.rules, "not run on": c.not_run_on}
        for c in claims
        if c.status == NOT_RUN
    ]
    listed = {"ledger": rows, "checks": checks, "claims_not_run": unsettled}
    return {name: pd.DataFrame(entries) for name, entries in listed.items()}


def _first_paper(metrics: pd.DataFrame, comparisons: pd.DataFrame) -> Tables:
    real = tables.without_draws(comparisons)
    theirs = tables.on_the_papers_data(real)
    each = theirs[theirs["horizon"] != "mean"]
    survival = tables.robustness(theirs, [*tables.CONTROL_PAIRS, *tables.SIMILARITY_PAIRS])
    passed = survival.drop(columns="gain %")
    counts = passed.groupby("comparison", sort=False)
    rules = tables.beside_paper(metrics, tables.SIMILARITIES)
    steps = ("pattern", "pattern_context"), ("pattern_context", "learned")
    return {
        "table_1": tables.beside_paper(metrics, tables.CONTROLS, gains=[("pattern", "learned")]),
        "main_gains": tables.paired_gains(each, tables.CONTROL_PAIRS, "robust"),
        "table_15": tables.evidence(real, "paper"),
        "table_5": tables.full_results(metrics),
        "table_14": tables.seed_stability(metrics),
        "regimes": tables.regime_table(real),
        "truth": truth_check(comparisons),
        "robustness": pd.concat(
            [counts.size().rename("significant"), counts.sum(min_count=1)], axis=1
        ),
        "fragile": survival[~passed.all(axis=1)],
        "table_12": rules,
        "table_3": tables.horizon_means(rules),
        "similarity_gains": tables.paired_gains(each, tables.SIMILARITY_PAIRS, "robust"),
        "table_6": tables.saraf_intervals(comparisons),
        "stationarity": tables.beside_paper(metrics, [("saraf", "stationarity")]),
        "table_11": tables.beside_paper(
            metrics, tables.ABLATION, gains=steps, only_with="pattern_context"
        ),
        "table_13": tables.pool_diagnostic(metrics),
        "table_2": tables.drivers(metrics),
        "grid": tables.grid(metrics),
        "first_study": tables.beside_paper(
            metrics, tables.FIRST_STUDY, only_with="handcrafted/cross_local"
        ),
        "table_16": tables.beside_paper(metrics, tables.TARGETS, only_with="pattern/cross_floored"),
        "table_17": tables.beside_paper(metrics, tables.DECONFOUNDING),
        "mechanism_gains": tables.paired_gains(each, tables.MECHANISM_PAIRS, "robust"),
    }


def _finance(metrics: pd.DataFrame, comparisons: pd.DataFrame) -> Tables:
    return {
        "table_9": finance.table_9(metrics),
        "finance_gains": finance.paired_gains(comparisons, "robust"),
        "table_10": finance.table_10(metrics),
        "best_direct": finance.best_direct(metrics),
        "finance_ablations": finance.ablations(metrics),
        "finance_risk": finance.risk(metrics, comparisons, "robust"),
    }


def _pfrp(metrics: pd.DataFrame, comparisons: pd.DataFrame) -> Tables:
    return {
        "pfrp_errors": pfrp.table_2(metrics),
        "pfrp_gains": pfrp.against_noise(metrics, comparisons, "robust"),
        "pfrp_headline": pfrp.mean_gains(metrics),
        "pfrp_horizons": pfrp.by_horizon(metrics),
        "pfrp_ablations": pfrp.ablations(metrics),
        "pfrp_ablation_gains": pfrp.ablation_gains(metrics, comparisons, "robust"),
        "pfrp_periodicity": pfrp.periodicity_against_weight(metrics),
        "pfrp_ranks": pfrp.periodicity_ranks(metrics),
        "pfrp_costs": pfrp.costs(metrics),
        "pfrp_build": tables.beside_paper(metrics, [("pfrp_encoder", "build_seconds")]),
        "pfrp_retriever": pfrp.as_retriever(metrics, comparisons, "robust"),
        "pfrp_rivals": pfrp.common_ground(metrics, comparisons, "robust"),
        "pfrp_best": pfrp.our_best(metrics),
    }


def _guided(metrics: pd.DataFrame, comparisons: pd.DataFrame) -> Tables:
    ratios = tables.ratios(metrics)
    return {
        "guided_means": tables.mean_ratios(ratios),
        "guided": ratios,
        "guided_ablations": tables.ablations(metrics),
        "guided_forecasts": tables.forecast_errors(metrics),
        "scenarios": tables.interval_scores(metrics, comparisons, "robust"),
    }
