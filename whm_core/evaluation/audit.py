"""The leak audit: alter what a retriever must not use, and see that its choices stay put.

A rule can also reach the data behind the protocol's back, as through a notebook's variables. So the
audit follows all that the rule's code refers to, and alters the series and its tasks there too.
"""

import dis
import gc
import inspect
import io
import logging
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Number
from operator import setitem
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from whm_core.data.series import Series, as_series
from whm_core.errors import WhmError, check_counts
from whm_core.protocol.retriever import Retriever, retrieve
from whm_core.protocol.settings import Settings
from whm_core.protocol.task import Task, make_task
from whm_core.workers import run_units

Builder = Callable[..., Retriever]

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
# Through these, code gets data that no variable holds beforehand.
_READERS = re.compile(
    r"open|load|loadtxt|genfromtxt|fromfile|memmap|(read|scan)_\w+|load_series|load_market"
    r"|synthetic_series|globals|eval|exec|get_ipython|import_module"
)


class NotAudited(WhmError):
    """The audit can neither pass nor fail the rule."""


def leak_audit(
    retriever: Retriever | Builder,
    series: Series | pd.DataFrame,
    settings: Settings,
    *,
    cuts: int = 3,
    seed: int = 0,
    jobs: int | None = None,
) -> pd.DataFrame:
    """For each cut, the `queries` asked up to it, and how many `changed`. Any change is a leak.

    All rows from the cut on are replaced by noise, and the retriever is built, fitted and asked
    afresh. It may be given as a class or a function, which is passed the series if it needs an
    argument. One that reaches data which cannot be altered raises `NotAudited`.
    """
    check_counts(cuts=cuts)
    series = as_series(series) if isinstance(series, pd.DataFrame) else series
    audited = retriever
    if _unalterable(retriever, series, settings) and is_built(retriever):
        audited = _builder_of(retriever) or retriever
    if name := _unalterable(audited, series, settings):
        raise NotAudited(
            f"The rule cannot be audited: it uses `{name}`, which may hold later data, and which "
            "the audit cannot alter. Make what it needs in `fit`, from the history."
        )
    # Which queries a cap keeps depends on later data, and would shift a rule's random numbers.
    settings = replace(settings, query_caps=(*settings.query_caps[:2], series.values.size))
    anchors = np.unique(make_task(series, settings).queries.anchor)
    rows = anchors[np.linspace(0, len(anchors), cuts, endpoint=False).astype(int)]
    versions = [(retriever, None), (audited, None), *((audited, row) for row in rows)]
    units = [partial(_choices, rule, series, cut, settings, seed) for rule, cut in versions]
    original, repeated, *altered = run_units(units, jobs=jobs, label="Auditing for leaks")
    if not original.equals(repeated):
        raise NotAudited(
            "The rule gave two answers on the same data, so it cannot be audited. Make what it "
            "needs in `fit`, and draw its random numbers from the seed that `fit` is given."
        )
    table = []
    for row, after in zip(rows, altered, strict=True):
        both = original.index.intersection(after.index)
        asked = both[both.get_level_values("anchor") <= row]
        changed = (original.loc[asked] != after.loc[asked]).any(axis=1).sum()
        table.append((row, len(asked), changed))
    return pd.DataFrame(table, columns=["cut", "queries", "changed"])


def _noise_from(series: Series, row: int, seed: int) -> Series:
    values = series.values.astype(float)
    noise = np.random.default_rng([seed, row]).normal(1, 3, values[row:].shape)
    values[row:] = values.mean(axis=0) + values.std(axis=0) * noise
    return replace(series, values=values)


def _choices(
    rule: Any, series: Series, cut: int | None, settings: Settings, seed: int
) -> pd.DataFrame:
    """For each query, which windows were chosen, and a summary of any paths made from them."""
    version = series if cut is None else _noise_from(series, cut, seed)
    with ExitStack() as restore:
        for held in [held for held in _reached(rule) if cut and _is_of(series, held)]:
            assert held.put is not None
            restore.callback(held.put, held.value)
            is_task = isinstance(held.value, Task)
            held.put(make_task(version, held.value.settings) if is_task else version)
        if not is_built(rule):
            rule = rule(version) if _needs_arguments(rule) else rule()
        found = retrieve(rule, task := make_task(version, settings), seed)
    parts = [found.memory.channel[found.index], found.memory.anchor[found.index]]
    if found.paths is not None:
        parts += [found.paths.mean(axis=1), found.paths.std(axis=1)]
    queries = [task.queries.channel, task.queries.anchor]
    return pd.DataFrame(
        np.hstack(parts), pd.MultiIndex.from_arrays(queries, names=["channel", "anchor"])
    )


def is_built(rule: object) -> bool:
    return hasattr(rule, "fit") and not isinstance(rule, type)


def _needs_arguments(build: Builder) -> bool:
    try:
        inspect.signature(build).bind()
    except TypeError:
        return True
    return False


def _builder_of(rule: Any) -> Builder | None:
    """Its class, with the arguments that it kept under their own names, as scikit-learn's do."""
    kind: Callable[..., Any] = type(rule)
    names = inspect.signature(kind).parameters
    build = partial(kind, **{name: getattr(rule, name) for name in names if hasattr(rule, name)})
    return None if _needs_arguments(build) else build


@dataclass(frozen=True)
class _Held:
    """Something that a rule can reach, the name by which it does, and any way to replace it."""

    name: str
    value: Any
    put: Callable[[Any], None] | None = None


def _is_of(series: Series, held: _Held) -> bool:
    """Whether it is this series, or a task made from it, in a place that can be changed."""
    if held.put is None or not isinstance(held.value, Series | Task):
        return False
    if isinstance(held.value, Series):
        return np.array_equal(held.value.values, series.values)
    try:
        return np.array_equal(held.value.values, make_task(series, held.value.settings).values)
    except WhmError:
        return False


def _unalterable(rule: object, series: Series, settings: Settings) -> str | None:
    """The name of any data that the rule reaches and the audit cannot alter.

    Up to a window's worth of numbers are taken for settings, unless there is one for each channel.
    """
    most, channels = settings.lookback + settings.horizon, len(series.channels)
    for held in _reached(rule):
        value = held.value
        if isinstance(value, Series | Task):
            found = not _is_of(series, held)
        elif _is_array(value):
            by_channel = channels > 1 and channels in value.shape
            is_whole = isinstance(value, np.ndarray) and value.dtype.kind != "f"
            found = np.prod(value.shape) > most or (by_channel and not is_whole)
        elif isinstance(value, list | tuple | dict):
            items = value.values() if isinstance(value, dict) else value
            found = len(value) > most and any(
                isinstance(i, Number | list | tuple) or _is_array(i) for i in items
            )
        else:
            found = value is _READERS
        if found:
            return held.name
    return None


def _is_array(value: object) -> bool:
    """Of NumPy, pandas, torch or any such library."""
    return hasattr(type(value), "shape") and hasattr(type(value), "__array__")


def _reached(rule: object) -> Iterator[_Held]:
    """All that a rule holds, or that its own code names, at any depth. Data is not looked into."""
    pending, seen = deque([_Held("the rule", rule)]), {}
    while pending:
        yield (held := pending.popleft())
        if id(held.value) not in seen:
            seen[id(held.value)] = held.value
            pending.extend(_parts(held))


def _parts(held: _Held) -> Iterator[_Held]:
    value = held.value
    if isinstance(value, Series | Task | ModuleType | logging.Logger | io.IOBase) or _is_array(
        value
    ):
        return
    if isinstance(value, FunctionType):
        yield from _named_by(value)
    elif isinstance(value, type):
        if value.__module__ == "builtins" or not is_library(value.__module__):  # as `exec` names it
            yield from (_Held(name, part) for name, part in vars(value).items())
            yield from (_Held(held.name, base) for base in value.__bases__)
    elif isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield _Held(held.name, value[key], partial(setitem, value, key))
    else:
        own = getattr(value, "__dict__", {})
        yield from (_Held(name, own[name], partial(setitem, own, name)) for name in own)
        known = {id(own), *map(id, own.values())}
        yield from (_Held(held.name, p) for p in gc.get_referents(value) if id(p) not in known)


def _named_by(function: FunctionType) -> Iterator[_Held]:
    """Its closure and defaults and, unless it is a library's, the variables that it reads."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is still empty
            yield _Held(name, cell.cell_contents, partial(setattr, cell, "cell_contents"))
    defaults = function.__defaults__, function.__kwdefaults__
    yield _Held(f"a default of {function.__qualname__}", defaults)
    if is_library(function.__globals__.get("__name__", "")):
        return
    steps = list(_instructions(function.__code__))
    variables = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    names = {step.argval for step in steps if step.opcode in dis.hasname}
    spaces = [(function.__globals__, variables)]
    modules = [function.__globals__.get(name) for name in variables]
    modules += [sys.modules.get(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
    own = [m for m in modules if isinstance(m, ModuleType) and not is_library(m.__name__)]
    for space, wanted in spaces + [(vars(module), names) for module in own]:
        for name in sorted(wanted & space.keys()):
            yield _Held(name, space[name], partial(setitem, space, name))
            if inspect.isroutine(space[name]):  # a reader may have another name here
                names = names | {space[name].__name__}
    names -= {"eval"} - variables  # a torch module's method
    yield from (_Held(name, _READERS) for name in sorted(names) if _READERS.fullmatch(name))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def is_library(module: str) -> bool:
    """Whether a module is Python's, an installed package's or ours, and so not a user's own."""
    if module.partition(".")[0] in {"whm_core", "whm_tools", *sys.stdlib_module_names}:
        return True
    file = getattr(sys.modules.get(module), "__file__", None) if module != "__main__" else None
    return not _LIBRARY_FOLDERS.isdisjoint(Path(file or "").parts)
