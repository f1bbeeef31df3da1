"""The ledger: each claim in `claims.yaml`, judged against the runs that may speak to it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from whm_core.evaluation.comparisons import diagnose_regimes, select
from whm_core.evaluation.summary import KEYS, full_names
from whm_tools.studies.names import figure_label, gain_label, label, metric_label, pair_label
from whm_tools.studies.pfrp.tables import figure_6, rank_correlations
from whm_tools.studies.tables import TASK, gain, gains_of_means, published, values

HORIZONS = ("24", "48", "96")
AGREES, DIFFERS, NOT_SHOWN, NOT_RUN = "agrees", "differs", "not shown", "not run"
IN_PART, REPRODUCED = "holds in part", "reproduced"
STATUSES = DIFFERS, NOT_SHOWN, IN_PART, REPRODUCED, NOT_RUN  # of claims, as the report lists them
GAIN_TOLERANCE = 0.5  # of the published gain, so that a method that does nothing always misses
GAIN_RULE = "each gain is within half of the published one"


@dataclass(frozen=True)
class _Outcome:
    words: str
    rule: str
    holds: Callable[[Any], bool]  # of the comparison by the paper's bootstrap
    side: int = 0  # the sign that both ends of the robust interval must have, if any


_INTERVAL, _MARK = "the 95% interval excludes zero", "the paper's bootstrap gives the same result"
_BOTH = f"{_MARK}, and {_INTERVAL}"
_OUTCOMES = {
    "better": _Outcome("a gain", _INTERVAL, lambda row: row.gain_percent > 0, 1),
    "worse": _Outcome("a loss", _INTERVAL, lambda row: row.gain_percent < 0, -1),
    "no better": _Outcome("no gain", "the gain is below zero", lambda row: row.gain_percent < 0),
    "significantly better": _Outcome("a significant gain", _BOTH, lambda row: row.low > 0, 1),
    "significantly worse": _Outcome("a significant loss", _BOTH, lambda row: row.high < 0, -1),
    "not significantly better": _Outcome("no significant gain", _MARK, lambda row: row.low <= 0),
}


@dataclass(frozen=True)
class Check:
    """One figure or comparison of a paper, beside ours."""

    dataset: str
    horizon: str
    what: str
    rule: str
    status: str = NOT_RUN
    ours: str = ""
    paper: str = ""
    headings: tuple[str, ...] = ()  # under which a table may show it

    def __str__(self) -> str:
        task = "the data sets run" if self.dataset == "mean" else self.dataset
        task += f" at H = {self.horizon}" if self.horizon.isdigit() else ""
        return f"On {task}, {self.what} is {self.ours}. The paper has {self.paper}."


@dataclass(frozen=True)
class Claim:
    says: str
    where: str
    tables: Sequence[str]  # the report's names for those that show it
    checks: Sequence[Check]

    @property
    def status(self) -> str:
        found = Counter(check.status for check in self.checks)
        if found[DIFFERS] or found[NOT_SHOWN]:
            return DIFFERS if found[DIFFERS] else NOT_SHOWN
        if not found[AGREES]:
            return NOT_RUN
        return IN_PART if found[NOT_RUN] else REPRODUCED

    @property
    def misses(self) -> list[Check]:
        return [c for status in (DIFFERS, NOT_SHOWN) for c in self.checks if c.status == status]

    @property
    def rules(self) -> str:
        rules = "; ".join(dict.fromkeys(check.rule for check in self.checks))
        return rules[0].upper() + rules[1:]

    @property
    def not_run_on(self) -> str:
        run = {check.dataset for check in self.checks if check.status != NOT_RUN}
        lacking = dict.fromkeys(check.dataset for check in self.checks if check.status == NOT_RUN)
        return ", ".join(name + " (in part)" * (name in run) for name in lacking)


def ledger(metrics: pd.DataFrame, comparisons: pd.DataFrame) -> list[Claim]:
    """Judge every claim. Pass only results from the paper's settings on the published data."""
    judge = _Judge(metrics, gains_of_means(metrics, comparisons), published())
    claims = []
    for entry in yaml.safe_load(Path(__file__).with_name("claims.yaml").read_bytes()):
        says, where, tables = entry.pop("says"), entry.pop("where"), entry.pop("tables", ())
        checks = [
            check
            for kind, parts in entry.items()
            for part in (parts if isinstance(parts, list) else [parts])
            for check in getattr(judge, kind)(**part)
        ]
        claims.append(Claim(says, where, tables, checks))
    return sorted(claims, key=lambda claim: STATUSES.index(claim.status))


@dataclass(frozen=True)
class _Tolerance:
    relative: float = 0
    absolute: float = 0
    factor: float = 1
    or_less: bool = False

    def allows(self, ours: float, paper: float) -> bool:
        return (
            abs(ours - paper) <= max(self.absolute, self.relative * abs(paper))
            or paper / self.factor <= ours <= paper * self.factor
            or (self.or_less and ours < paper)
        )

    def __str__(self) -> str:
        bounds = {
            f"within {100 * self.relative:g}%": self.relative,
            f"within {self.absolute:g}": self.absolute,
            f"within a factor of {self.factor:g}": self.factor > 1,
            "less": self.or_less,
        }
        return ", or ".join(words for words, applies in bounds.items() if applies)


def _status(agrees: object) -> str:
    return AGREES if agrees else DIFFERS


def _near(
    both: pd.DataFrame, what: str, rule: str, allowed: _Tolerance, form: str, *headings: str
) -> Iterator[Check]:
    """A check for each row of `both`, which has a task, and our figure and the paper's."""
    for row in both.itertuples():
        task = row.dataset, row.horizon, what, rule
        if pd.isna(row.ours):
            yield Check(*task, paper=form.format(row.paper))
        else:
            status = _status(allowed.allows(row.ours, row.paper))
            yield Check(*task, status, form.format(row.ours), form.format(row.paper), headings)


def _tasks(both: pd.DataFrame, datasets: Sequence[str] | None, over: str | None) -> pd.DataFrame:
    """The rows to check. A mean is of the tasks that were run, and the others remain as not run."""
    if datasets:
        both = both[both["dataset"].isin(datasets)]
    if over is None:
        return both
    run = both["ours"].notna()
    means = both[run].assign(**{over: "mean"}).groupby(TASK, sort=False, as_index=False).mean()
    return pd.concat([means, both[~run].drop_duplicates(TASK)])


@dataclass(frozen=True)
class _Judge:
    """Each public method is a kind of check in `claims.yaml`, which explains them."""

    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    paper: pd.DataFrame

    def figures(
        self,
        method: list[str],
        metric: list[str],
        variant: Sequence[str] = ("",),
        datasets: Sequence[str] | None = None,
        mean_over: str | None = None,
        **bounds: Any,
    ) -> Iterator[Check]:
        allowed = _Tolerance(**bounds)
        wanted = {"method": method, "variant": variant, "metric": metric}
        paper = self.paper[self.paper[list(wanted)].isin(wanted).all(axis=1)]
        ours = self.metrics.rename(columns={"value": "ours"})
        both = paper.rename(columns={"value": "paper"}).merge(ours, "left", [*KEYS, "metric"])
        for (name, measure), rows in both.groupby([full_names(both), "metric"], sort=False):
            rows = _tasks(rows[[*TASK, "ours", "paper"]], datasets, mean_over)
            what = figure_label(name, measure)
            headings = what, label(name), metric_label(measure)
            rule = f"each figure is {allowed}"
            yield from _near(rows, what, rule, allowed, "{:.4g}", *headings)

    def gains(
        self,
        baseline: str,
        method: str,
        metric: Sequence[str] = ("analog_mse",),
        datasets: Sequence[str] | None = None,
        mean_over: str | None = None,
    ) -> Iterator[Check]:
        pair, allowed = (baseline, method), _Tolerance(GAIN_TOLERANCE)
        parts = []
        for measure in metric:
            paper = gain(self.paper, pair, measure).to_frame("paper")
            parts.append(paper.assign(ours=gain(self.metrics, pair, measure)).reset_index())
        both = _tasks(pd.concat(parts), datasets, mean_over)
        what = f"the gain of {pair_label(pair)} in {' and '.join(map(metric_label, metric))}"
        return _near(both, what, GAIN_RULE, allowed, "{:+.2f}%", *_pair_headings(pair))

    def _tests(self, pair: tuple[str, str], scheme: str, metric: str) -> dict[tuple, Any]:
        rows = select(
            self.comparisons, baseline=pair[0], method=pair[1], scheme=scheme, metric=metric
        )
        return {(row.dataset, row.horizon): row for row in rows.itertuples()}

    def outcomes(
        self,
        baseline: str,
        method: str,
        expected: Mapping[str, str | list[str]],
        metric: str = "analog_mse",
        horizons: Sequence[object] = HORIZONS,
    ) -> Iterator[Check]:
        pair = baseline, method
        tests, robust = (self._tests(pair, scheme, metric) for scheme in ("paper", "robust"))
        for dataset, wanted in expected.items():
            each = [wanted] * len(horizons) if isinstance(wanted, str) else wanted
            for horizon, name in zip(map(str, horizons), each, strict=True):
                outcome = _OUTCOMES[name]
                task = dataset, horizon, f"the gain of {pair_label(pair)}", outcome.rule
                if (dataset, horizon) not in tests:
                    yield Check(*task, paper=outcome.words)
                    continue
                row, strict = tests[dataset, horizon], robust[dataset, horizon]
                status = _status(outcome.holds(row))
                nearest = min(outcome.side * strict.gain_low, outcome.side * strict.gain_high)
                if status == AGREES and outcome.side and not nearest > 0:
                    status = NOT_SHOWN
                ours = f"{row.gain_percent:+.2f}% [{strict.gain_low:.2f}, {strict.gain_high:.2f}]"
                if outcome.rule in (_MARK, _BOTH):
                    significant = (
                        "significant" if row.low > 0 or row.high < 0 else "not significant"
                    )
                    ours += f" ({significant} by the paper's bootstrap)"
                yield Check(*task, status, ours, outcome.words, _pair_headings(pair))

    def counts(
        self,
        baseline: str,
        method: str,
        outcome: str,
        datasets: Sequence[str],
        between: tuple[int, int],
    ) -> Iterator[Check]:
        pair, tasks = (baseline, method), list(product(datasets, HORIZONS))
        tests, holds = self._tests(pair, "paper", "analog_mse"), _OUTCOMES[outcome].holds
        run = [tests[task] for task in tasks if task in tests]
        found, open_, (least, most) = sum(map(holds, run)), len(tasks) - len(run), between
        # Tasks that were not run leave a count open, unless the others already rule it out.
        possible = found <= most and found + open_ >= least
        status = NOT_RUN if possible and open_ else _status(possible)
        lacking = (dataset for dataset, horizon in tasks if (dataset, horizon) not in tests)
        yield Check(
            ", ".join(dict.fromkeys(lacking) if status == NOT_RUN else datasets),
            "all",
            f"the number of tasks with {_OUTCOMES[outcome].words} of {pair_label(pair)}",
            "the same count",
            status,
            f"{found} of the {len(run)} run" if run else "",
            f"{least if least == most else f'{least} to {most}'} of {len(tasks)}",
        )

    def intervals(self, baseline: str, method: str) -> Iterator[Check]:
        tests = self._tests((baseline, method), "paper", "analog_mse")
        ends = "excess_low", "excess_high"
        lows, highs = (values(self.paper, baseline, end) for end in ends)
        what = f"{label(baseline)} minus {label(method)}"
        rule = "the interval is above zero, and overlaps the published one"
        for (dataset, horizon), low, high in zip(lows.index, lows, highs, strict=True):
            task, paper = (dataset, horizon, what, rule), f"[{low:.4f}, {high:.4f}]"
            if (row := tests.get((dataset, horizon))) is None:
                yield Check(*task, paper=paper)
                continue
            status = _status(0 < row.low <= high and row.high >= low)
            headings = tuple(figure_label(baseline, end) for end in ends)
            yield Check(*task, status, f"[{row.low:.4f}, {row.high:.4f}]", paper, headings)

    def regimes(self, **expected: str) -> Iterator[Check]:
        found = diagnose_regimes(self.comparisons, "paper").set_index(TASK)["regime"].to_dict()
        for (dataset, regime), horizon in product(expected.items(), HORIZONS):
            ours = found.get((dataset, horizon), "")
            status = _status(ours == regime) if ours else NOT_RUN
            rule = "the same label from the paper's rule"
            yield Check(dataset, horizon, "the regime", rule, status, ours, regime, ("regime",))

    def periodicity(self, method: str) -> Iterator[Check]:
        points = figure_6(self.metrics, method)
        what = f"the rank correlation of periodicity with the fusion weight of {label(method)}"
        rule = "the correlation is within half of the published one"
        ranks = (
            rank_correlations(points).to_frame().T.dropna().assign(dataset="mean", horizon="mean")
        )
        yield from _near(ranks, what, rule, _Tolerance(GAIN_TOLERANCE), "{:.2f}", label(method))
        for dataset, horizon in points.index[points["ours"].isna() | ranks.empty]:
            yield Check(dataset, horizon, what, rule)


def _pair_headings(pair: tuple[str, str]) -> tuple[str, ...]:
    return pair_label(pair), gain_label(pair), "gain %"


def marked_cells(table: pd.DataFrame, checks: Iterable[Check]) -> dict[tuple[int, int], str]:
    """The status of each cell whose row and column name nothing but a check's task and figure."""

    def labels(axis: pd.Index) -> list[set[str]]:
        return [set(key) if isinstance(key, tuple) else {key} for key in axis]

    rows, columns, marks = labels(table.index), labels(table.columns), dict[tuple[int, int], str]()
    for check in checks:
        known = {check.dataset, check.horizon, "ours", *check.headings}
        for (i, row), (j, column) in product(enumerate(rows), enumerate(columns)):
            if row | column <= known:
                marks.setdefault((i, j), check.status)
    return marks
