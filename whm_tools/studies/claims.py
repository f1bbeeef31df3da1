"""The ledger: each claim in `claims.yaml`, judged against the runs that may speak to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from whm_core.evaluation.comparisons import select
from whm_core.evaluation.regimes import diagnose_regimes
from whm_core.evaluation.summary import KEYS, full_names
from whm_core.studies.pfrp.target import PFRP_HORIZONS
from whm_tools.studies.names import METRIC_LABELS, label
from whm_tools.studies.published import HORIZONS, claims
from whm_tools.studies.tables import published

_OUTCOMES: dict[str, Callable[[Any], bool]] = {
    "better": lambda row: row.gain_percent > 0,
    "worse": lambda row: row.gain_percent < 0,
    "significantly better": lambda row: row.low > 0,
    "significantly worse": lambda row: row.high < 0,
    "not significantly better": lambda row: row.low <= 0,
}


@dataclass(frozen=True)
class Finding:
    dataset: str
    horizon: str
    agrees: bool | None  # None if it was not run
    note: str = ""


def ledger(metrics: pd.DataFrame, comparisons: pd.DataFrame) -> pd.DataFrame:
    """Judge every claim. Pass only results from the paper's settings on the published data."""
    rows = []
    for claim in claims():
        if "figures" in claim:
            findings = _figures(metrics, **claim["figures"])
        elif "outcomes" in claim:
            findings = (
                found for part in claim["outcomes"] for found in _outcomes(comparisons, **part)
            )
        elif "intervals" in claim:
            findings = _intervals(comparisons, **claim["intervals"])
        else:
            findings = _regimes(comparisons, claim["regimes"])
        rows.append((claim["says"], claim["where"], *_judge(list(findings))))
    return pd.DataFrame(rows, columns=["claim", "where", "status", "detail"])


def _judge(findings: list[Finding]) -> tuple[str, str]:
    missing = [found for found in findings if found.agrees is None]
    run = {(f.dataset, f.horizon) for f in findings if f.agrees is not None}
    misses = [f"{f.dataset}, H = {f.horizon}: {f.note}." for f in findings if f.agrees is False]
    datasets = ", ".join(dict.fromkeys(found.dataset for found in missing))
    lacking = [f"Not run at the paper's settings on {datasets}."] if missing else []
    if misses:
        agreeing = sum(found.agrees is True for found in findings)
        tally = f"{agreeing} of {len(findings) - len(missing)} checks agree."
        return "differs", " ".join([tally, *dict.fromkeys(misses), *lacking])
    if not run:
        return "not run", lacking[0]
    if missing:
        return f"holds on the {len(run)} task{'s' * (len(run) > 1)} run", lacking[0]
    return "reproduced", f"{len(findings)} of {len(findings)} checks agree."


def _figures(
    metrics: pd.DataFrame,
    method: list[str],
    metric: list[str],
    variant: tuple[str, ...] = ("",),
    relative: float = 0,
    absolute: float = 0,
    factor: float = 1,
) -> Iterator[Finding]:
    paper = published()
    wanted = paper["method"].isin(method) & paper["metric"].isin(metric)
    paper = paper[wanted & paper["variant"].isin(variant)]
    both = paper.merge(metrics, "left", [*KEYS, "metric"], suffixes=("_paper", ""))
    for row in both.assign(name=full_names(both)).itertuples():
        ours, theirs = row.value, row.value_paper
        if pd.isna(ours):
            yield Finding(row.dataset, row.horizon, None)
            continue
        near = abs(ours - theirs) <= max(absolute, relative * theirs)
        what = f"{label(row.name)} {METRIC_LABELS.get(row.metric, row.metric)}"
        note = f"{what} is {ours:.4g} against {theirs:.4g} ({100 * (ours / theirs - 1):+.1f}%)"
        yield Finding(
            row.dataset, row.horizon, bool(near or 1 / factor <= ours / theirs <= factor), note
        )


def _each_task(
    comparisons: pd.DataFrame,
    pair: tuple[str, str],
    expected: dict[str, Any],
    judge: Callable[[Any, Any], tuple[bool, str]],
    metric: str = "analog_mse",
    horizons: Sequence[object] = HORIZONS,
) -> Iterator[Finding]:
    tests = select(comparisons, baseline=pair[0], method=pair[1], scheme="paper", metric=metric)
    rows = {(row.dataset, row.horizon): row for row in tests.itertuples()}
    for dataset, wanted in expected.items():
        if not all((dataset, str(horizon)) in rows for horizon in PFRP_HORIZONS):
            rows.pop((dataset, "mean"), None)  # the only means that are claimed are of those four
        for horizon, want in zip(
            map(str, horizons),
            [wanted] * len(horizons) if isinstance(wanted, str) else wanted,
            strict=True,
        ):
            if row := rows.get((dataset, horizon)):
                agrees, note = judge(row, want)
                yield Finding(dataset, horizon, bool(agrees), note)
            else:
                yield Finding(dataset, horizon, None)


def _outcomes(
    comparisons: pd.DataFrame, baseline: str, method: str, expected: dict[str, Any], **scope: Any
) -> Iterator[Finding]:
    def judge(row: Any, outcome: str) -> tuple[bool, str]:
        return _OUTCOMES[outcome](row), (
            f"the paper finds {label(method)} {outcome} than {label(baseline)}; we find a gain of "
            f"{row.gain_percent:+.1f}%, with the difference in [{row.low:.3g}, {row.high:.3g}]"
        )

    return _each_task(comparisons, (baseline, method), expected, judge, **scope)


def _intervals(
    comparisons: pd.DataFrame, baseline: str, method: str, expected: dict[str, Any]
) -> Iterator[Finding]:
    def judge(row: Any, bounds: list[float]) -> tuple[bool, str]:
        agrees = 0 < row.low <= bounds[1] and row.high >= bounds[0]
        return agrees, f"[{row.low:.4f}, {row.high:.4f}] against [{bounds[0]:.4f}, {bounds[1]:.4f}]"

    return _each_task(comparisons, (baseline, method), expected, judge)


def _regimes(comparisons: pd.DataFrame, expected: dict[str, str]) -> Iterator[Finding]:
    regimes = diagnose_regimes(comparisons, "paper")
    for dataset, regime in expected.items():
        own = regimes[regimes["dataset"] == dataset].set_index("horizon")["regime"].to_dict()
        for horizon in HORIZONS:
            agrees = own[horizon] == regime if horizon in own else None
            yield Finding(dataset, horizon, agrees, f"{own.get(horizon)}, not {regime}")
