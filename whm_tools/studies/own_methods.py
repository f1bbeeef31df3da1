"""A researcher's own methods: tuned, audited and ranked beside the built-in ones, and swept."""

import functools
import inspect
import itertools
import logging
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from pickle import PicklingError
from types import ModuleType
from typing import Any, Self

import pandas as pd

from whm_core.data.series import Series
from whm_core.errors import WhmError, check_choice, suggest
from whm_core.evaluation.audit import Builder, is_built, is_library, leak_audit
from whm_core.evaluation.comparisons import compare, select
from whm_core.evaluation.summary import summarise
from whm_core.protocol.retriever import Retriever, retrieve
from whm_core.protocol.task import Task, make_task
from whm_core.retrieval.reranker import Learned
from whm_core.studies.experiment import score_neighbours, score_table, seeds_for, varied
from whm_core.studies.methods import Effort, built_in_scores, guided_methods, null_methods
from whm_core.workers import WorkersDied, run_units
from whm_tools.studies.display import latex
from whm_tools.studies.names import label, metric_label

Method = Retriever | Builder  # a retriever, or a class or function that builds one from settings
Grid = Mapping[str, Sequence[Any]]  # the values to try for each setting

# Each metric, and the null that suits it.
NULLS = {"analog_mse": "query_blind", "forecast_mse": "query_blind", "crps": "query_blind_spread"}
_GAINS = ["gain_percent", "gain_low", "gain_high"]
_ROW = ["dataset", "horizon", "method"]
_FLOAT = r"""\begin{table}
\centering
\caption{%s}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%s}
\end{table}
"""


def read_methods(path: str | Path) -> dict[str, Method]:
    """The `METHODS` of a Python file, which may import the files beside it.

    These modules are left out of `sys.modules`. So their code is sent to workers, and a second
    reading sees any edit.
    """
    path, loaded = Path(path).resolve(), set(sys.modules)
    module = sys.modules["whm_methods"] = ModuleType("whm_methods")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise WhmError(f"{path.name} could not be run. {_explained(error)}") from None
    finally:
        sys.path.remove(str(path.parent))
        for name in sys.modules.keys() - loaded:
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if file.is_relative_to(path.parent) and not is_library(name):
                del sys.modules[name]
    methods = getattr(module, "METHODS", None)
    if not (methods and isinstance(methods, dict)):
        raise WhmError(f'{path.name} must name its methods, as in METHODS = {{"tail": Tail}}.')
    return methods


def _explained(error: BaseException) -> str:
    """An error in a line, with the last place in the user's own code that led to it."""
    if isinstance(error, WhmError):
        return str(error)
    places = [
        f" ({frame.f_code.co_name}, line {line} of {_where(frame.f_code.co_filename)})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_library(frame.f_globals.get("__name__") or "")
    ]
    return f"{type(error).__name__}: {error}{''.join(places[-1:])}"


def _where(file: str) -> str:
    """IPython names each cell by a number."""
    return "its cell" if Path(file).stem.isdigit() else Path(file).name


@dataclass(frozen=True)
class Entry:
    """One method, with one choice of its settings, on one task; and how it has fared."""

    task: Task
    name: str
    method: Method | Effort  # an Effort stands for the built-in method of this name
    settings: Mapping[str, Any] = field(default_factory=dict)
    scores: pd.DataFrame | None = None
    audit: str = ""  # "passed", "LEAKS" or "not audited"
    note: str = ""  # why it has no scores, or did not pass

    @property
    def builder(self) -> Any:
        if isinstance(self.method, Effort):
            return self.method.methods()[self.name]
        if is_built(self.method):
            if self.settings:
                raise WhmError("It has a grid, so give its class, and not an instance.")
            return self.method
        if not callable(self.method):
            raise WhmError(f"{self.method!r} is no retriever, and builds none.")
        known = inspect.signature(self.method).parameters
        if not any(one.kind is one.VAR_KEYWORD for one in known.values()):
            for name in sorted(self.settings.keys() - known.keys()):
                hint = suggest(name, known) if known else "It takes none."
                raise WhmError(f"It has no setting {name!r}. {hint}")
        return partial(self.method, **self.settings)

    @property
    def retriever(self) -> Retriever:
        return builder if is_built(builder := self.builder) else builder()

    @property
    def labels(self) -> dict[str, str]:
        return {
            "dataset": self.task.dataset,
            "horizon": str(self.task.settings.horizon),
            "method": self.name,
            "settings": ", ".join(f"{name}={value}" for name, value in self.settings.items()),
        }

    def noting(self, note: str, **changes: Any) -> Self:
        _tell_once(f"{self.name}: {note}")
        return replace(self, note=note, **changes)


@functools.cache
def _tell_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def _score(entry: Entry, seed: int) -> pd.DataFrame | str:
    """Per-query scores, or else why there are none."""
    try:
        if isinstance(entry.method, Effort):
            scores = built_in_scores(entry.task, entry.name, entry.method, seed)
        else:
            scores = score_neighbours(entry.task, retrieve(entry.retriever, entry.task, seed))
    except (Exception, SystemExit) as error:
        return _explained(error)
    return score_table(replace(entry.task, variant=""), entry.name, seed, scores)


def _scored(
    entries: Iterable[Entry], seeds: Sequence[int], jobs: int | None, doing: str
) -> list[Entry]:
    """Each entry with its scores for all seeds, or else with a note. One with a note is not run."""
    entries, units = list(entries), []
    for number, entry in enumerate(entries):
        try:
            units += [] if entry.note else [(number, s) for s in seeds_for(entry.retriever, seeds)]
        except (Exception, SystemExit) as error:
            entries[number] = entry.noting(_explained(error))
    try:
        done = run_units([partial(_score, entries[n], s) for n, s in units], jobs=jobs, label=doing)
    except (BrokenExecutor, PicklingError, WorkersDied) as error:
        done = [f"It could not be run by a worker. {' '.join(str(error).split())}"] * len(units)
    for number, group in itertools.groupby(zip(units, done, strict=True), lambda pair: pair[0][0]):
        parts = [part for _, part in group]
        if fault := next((part for part in parts if isinstance(part, str)), None):
            entries[number] = entries[number].noting(fault)
        else:
            entries[number] = replace(entries[number], scores=pd.concat(parts))
    return entries


def _tuned(
    entry: Entry, grid: Grid, series: Series, metric: str, seeds: Sequence[int], jobs: int | None
) -> tuple[Entry, list[dict[str, Any]]]:
    """The entry with its best settings on the rows before those that it is to be scored on."""
    choices = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    if len(choices) == 1:
        return replace(entry, settings=choices[0]), []
    settings = entry.task.settings
    split = settings.boundaries(len(series.values))[1:3]
    try:
        earlier = make_task(series, replace(settings, split=split, holdout="validation"))
    except WhmError as error:
        return entry.noting(f"Its settings cannot be chosen. {error}"), []
    trials = [replace(entry, task=earlier, settings=choice) for choice in choices]
    trials = _scored(trials, seeds, jobs, f"Tuning {entry.name} on {series.name}")
    errors = pd.Series([None if t.scores is None else t.scores[metric].mean() for t in trials])
    best = errors.astype(float).fillna(float("inf")).idxmin()
    rows = [
        replace(trial, task=entry.task).labels
        | {"metric": metric, "value": error, "chosen": trial is trials[best] and not trial.note}
        | {"note": trial.note}
        for trial, error in zip(trials, errors, strict=True)
    ]
    return replace(entry, settings=choices[best], note=trials[best].note), rows


def _audited(
    entry: Entry, series: Series, seed: int, jobs: int | None
) -> tuple[Entry, list[dict[str, Any]]]:
    if entry.scores is None:
        return entry, []
    try:
        cuts = leak_audit(entry.builder, series, entry.task.settings, seed=seed, jobs=jobs)
    except (Exception, SystemExit) as error:
        return entry.noting(_explained(error), audit="not audited"), []
    rows = [entry.labels | cut for cut in cuts.to_dict("records")]
    if cuts["changed"].any():
        return entry.noting("Its choices depend on data from after the query.", audit="LEAKS"), rows
    return replace(entry, audit="passed"), rows


@dataclass(frozen=True)
class Ranking:
    """What `rank` found."""

    leaderboard: pd.DataFrame
    tuning: pd.DataFrame  # every choice of settings, with its error on the earlier rows
    audits: pd.DataFrame  # every cut of every audit
    comparisons: pd.DataFrame
    scores: pd.DataFrame
    chosen: list[Entry]  # the user's methods that have scores, each with its settings

    @classmethod
    def join(cls, rankings: Sequence["Ranking"]) -> "Ranking":
        names = [table.name for table in fields(cls) if table.type is pd.DataFrame]
        tables = {n: pd.concat([getattr(r, n) for r in rankings], ignore_index=True) for n in names}
        return cls(**tables, chosen=[entry for one in rankings for entry in one.chosen])

    def latex(self, scheme: str = "robust") -> str:
        """Tables of each task's scores, and of each data set's mean gains."""
        board, names = self.leaderboard.dropna(subset="value"), {}
        for name, rows in board.groupby("method", sort=False):
            remarks = sorted(set(rows["audit"]) - {"", "passed"})[:1]
            remarks += set(rows.loc[rows["source"] != "yours", "settings"]) - {""}
            names[name] = label(name) + "".join(f" ({remark})" for remark in remarks)
        tables = {}
        for metric in ("analog_mse", "crps"):
            scores = select(board, metric=metric).assign(horizon="H = " + board["horizon"])
            caption = f"{metric_label(metric)}. Lower is better."
            tables[caption] = scores.set_index(_ROW)["value"]
        for metric, baseline in (("analog_mse", "pattern"), *NULLS.items()):
            rows = select(
                self.comparisons, metric=metric, baseline=baseline, scheme=scheme, horizon="mean"
            ).set_index(["dataset", "method"])
            cells = ["{:+.1f} [{:.1f}, {:.1f}]".format(*row) for row in rows[_GAINS].to_numpy()]
            if cells and metric != "forecast_mse":
                caption = (
                    f"Gain in {metric_label(metric)} over {label(baseline)}, in percent: the mean "
                    r"over horizons, with its paired 95\% interval."
                )
                tables[caption] = pd.Series(cells, rows.index).str.replace("-", "−")
        floats = []
        for caption, cells in tables.items():
            columns = cells.index.droplevel("method").unique()
            table = cells.unstack("method").reindex(index=columns, columns=list(names)).T
            tabular = latex(table.dropna(how="all").rename(names).rename_axis("method"))
            floats.append(_FLOAT % (caption, tabular.strip()))
        return "\n".join([r"% These tables need \usepackage{booktabs,graphicx}.", *floats])


def rank(
    methods: Mapping[str, Method],
    series: Series,
    tasks: Sequence[Task],
    *,
    grid: Mapping[str, Grid] | None = None,
    choose_by: str = "analog_mse",
    effort: Effort | None = None,
    seeds: Sequence[int] = (0,),
    scheme: str = "robust",
    jobs: int | None = None,
) -> Ranking:
    """On each of a series' tasks, choose each method's settings, score it once, and audit it.

    A method that fails has a `note` in place of its scores, and the others go on.
    """
    check_choice("metric to choose by", choose_by, NULLS)
    grid, effort = grid or {}, effort or Effort()
    sources = dict.fromkeys(effort.methods(), "paper")
    sources |= dict.fromkeys(guided_methods(), "package") | dict.fromkeys(null_methods(), "control")
    for name in methods:
        if not isinstance(name, str) or not name or "/" in name or name in sources:
            raise WhmError(
                f"A method cannot be named {name!r}. Its name must be text with no slash, and not "
                "that of a built-in method."
            )
    own, tuning, audits = [], [], []
    for name, method in methods.items():
        winners = []
        for task in tasks:
            entry = Entry(task, name, method)
            entry, trials = _tuned(entry, grid.get(name, {}), series, choose_by, seeds, jobs)
            winners.append(entry)
            tuning += trials
        for entry in _scored(winners, seeds, jobs, f"Scoring {name} on {series.name}"):
            entry, cuts = _audited(entry, series, seeds[0], jobs)
            own.append(entry)
            audits += cuts
    for name in (name for name in grid if name not in methods):
        note = (
            f"The grid names it, but none of your methods has that name. {suggest(name, methods)}"
        )
        own += [Entry(task, f"{name} (grid)", effort).noting(note) for task in tasks]

    def built_in(kinds: set[str], seeds: Sequence[int], whose: str) -> list[Entry]:
        names = (name for name in sources if sources[name] in kinds)
        entries = (Entry(t, name, effort, effort.cut_for(name)) for name in names for t in tasks)
        return _scored(entries, seeds, jobs, f"Scoring {whose} on {series.name}")

    entries = own + built_in({"paper", "control"}, seeds, "the paper's methods")
    entries += built_in({"package"}, seeds[:1], "the package's methods")
    if all(entry.scores is None for entry in entries):
        raise WhmError(f"No method could be run on {series.name}. {entries[-1].note}")
    scores = pd.concat([entry.scores for entry in entries], ignore_index=True)
    comparisons = _compared(scores, entries, list(methods))
    rows = pd.DataFrame(
        entry.labels
        | {"source": sources.get(entry.name, "yours"), "audit": entry.audit, "note": entry.note}
        for entry in entries
    )
    return Ranking(
        _leaderboard(rows, scores, select(comparisons, scheme=scheme)),
        pd.DataFrame(tuning, columns=[*_ROW, "settings", "metric", "value", "chosen", "note"]),
        pd.DataFrame(audits, columns=[*_ROW, "settings", "cut", "queries", "changed"]),
        comparisons,
        scores,
        [entry for entry in own if entry.scores is not None],
    )


def _compared(scores: pd.DataFrame, entries: Sequence[Entry], own: Sequence[str]) -> pd.DataFrame:
    """Each method against Pattern and the null, and each of the user's against every other."""
    failed = {entry.name for entry in entries if entry.scores is None}
    names = [name for name in scores["method"].unique() if name not in failed]
    tables = []
    for metric, null in NULLS.items():
        pairs = [(baseline, name) for baseline in ("pattern", null) for name in names]
        pairs += [(rival, name) for name in own for rival in names]
        pairs = [(a, b) for a, b in dict.fromkeys(pairs) if a != b and not {a, b} & failed]
        tables.append(compare(scores, pairs, metric=metric))
    return pd.concat(tables, ignore_index=True)


def _means(scores: pd.DataFrame) -> pd.DataFrame:
    means = summarise(scores).astype({"horizon": str})
    return means.loc[means["metric"].isin(list(NULLS)), [*_ROW, "metric", "value"]]


def _leaderboard(rows: pd.DataFrame, scores: pd.DataFrame, tests: pd.DataFrame) -> pd.DataFrame:
    keys = [*_ROW, "metric"]
    board = rows.merge(pd.DataFrame({"metric": list(NULLS)}), "cross")
    board = board.merge(_means(scores), "left", keys)
    for prefix, baseline in (("", "pattern"), ("null_", tests["metric"].map(NULLS))):
        gains = tests[tests["baseline"] == baseline].set_index(keys)[_GAINS]
        board = board.join(gains.add_prefix(prefix), keys)
    words = ["source", "settings", "audit", "note"]
    return board[[*board.columns.drop(words), *words]]


def sweep(
    methods: Mapping[str, Retriever],
    series: Series,
    task: Task,
    values: Grid,
    *,
    seeds: Sequence[int] = (0,),
    scheme: str = "robust",
    jobs: int | None = None,
) -> pd.DataFrame:
    """Vary `k`, `pool_size`, `lookback` or Learned's `temperature`, one at a time, on validation.

    A row's gain is over the same method at the task's own value, on the same queries.
    """
    tables = []
    for setting, tried in values.items():
        check_choice("setting to sweep", setting, ("k", "pool_size", "lookback", "temperature"))
        longest = max([task.settings.lookback, *(tried if setting == "lookback" else ())])
        base: Task | WhmError
        try:
            base = make_task(series, replace(task.settings, lookback=longest, holdout="validation"))
        except WhmError as error:
            base = error
        for name, method in methods.items():
            if setting == "temperature" and not isinstance(method, Learned):
                continue
            usual = getattr(method if setting == "temperature" else task.settings, setting)
            points = sorted({usual, *tried})
            if isinstance(base, WhmError):
                entries = [Entry(task, name, method).noting(str(base)) for _ in points]
            elif isinstance(method, Learned) and setting == "temperature":
                entries = [Entry(base, name, replace(method, temperature=at)) for at in points]
            else:
                entries = [Entry(varied(base, **{setting: at}), name, method) for at in points]
            entries = _scored(entries, seeds, jobs, f"Sweeping {name}'s {setting} on {series.name}")
            table = _swept(dict(zip(points, entries, strict=True)), usual, scheme)
            tables.append(table.assign(setting=setting))
    columns = [*_ROW, "setting", "at", "metric", "value", *_GAINS, "note"]
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True).reindex(columns=columns)


def _swept(entries: Mapping[Any, Entry], usual: Any, scheme: str) -> pd.DataFrame:
    rows, baseline = [], entries[usual].scores
    for at, entry in entries.items():
        for metric in NULLS:
            row: dict[str, Any] = entry.labels | {"at": at, "metric": metric, "note": entry.note}
            if entry.scores is not None:
                row["value"] = entry.scores[metric].astype(float).mean()
            if entry.scores is not None and baseline is not None and at != usual:
                both = pd.concat(
                    [baseline.assign(method="usual"), entry.scores.assign(method="at")]
                )
                tests = compare(both, [("usual", "at")], metric=metric)
                row |= select(tests, scheme=scheme).iloc[0][_GAINS].to_dict()
            rows.append(row)
    return pd.DataFrame(rows)
