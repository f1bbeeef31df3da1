"""Asking a fitted retriever for neighbours, and holding its answer to the rules."""

from dataclasses import is_dataclass

import numpy as np

from whm_core.errors import WhmError
from whm_core.protocol.retriever import Neighbours, Retrieve, Retriever
from whm_core.protocol.task import Task
from whm_core.protocol.windows import admissible, futures


def retrieve(retriever: Retriever, task: Task, seed: int = 0) -> Neighbours:
    """Fit a retriever on a task's history, and return its neighbours for the test queries."""
    if isinstance(retriever, type):
        raise WhmError(f"Pass an instance, {retriever.__name__}(), and not the class.")
    _make_read_only(task)
    return ask(retriever, retriever.fit(task.history, seed), task)


def _make_read_only(value: object) -> None:
    """Every method shares a task's arrays, so none may edit them in place."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif is_dataclass(value):
        for part in vars(value).values():
            _make_read_only(part)


def ask(retriever: Retriever, fitted: Retrieve, task: Task) -> Neighbours:
    name = type(retriever).__name__
    if not callable(fitted):
        raise WhmError(f"{name}.fit must return a function from queries to Neighbours.")
    queries = task.ask(getattr(retriever, "lookback", None))
    if getattr(retriever, "batched", False):
        return _checked(fitted(queries), task, np.arange(len(queries)), name)
    order = np.argsort(queries.time, kind="stable")
    moments = np.split(order, np.flatnonzero(np.diff(queries.time[order])) + 1)
    answers = [_checked(fitted(queries[rows]), task, rows, name) for rows in moments]
    if any(answer.memory is not answers[0].memory for answer in answers):
        raise WhmError(f"{name} must answer every query from the same memory.")
    restore = np.argsort(order)
    paths = [answer.paths for answer in answers if answer.paths is not None]
    return Neighbours(
        answers[0].memory,
        np.concatenate([answer.index for answer in answers])[restore],
        np.concatenate(paths)[restore] if paths else None,
    )


def _checked(answer: Neighbours, task: Task, rows: np.ndarray, name: str) -> Neighbours:
    if not isinstance(answer, Neighbours):
        raise WhmError(f"{name} returned a {type(answer).__name__}, not Neighbours(memory, index).")
    if fault := _fault(answer, task, rows):
        raise WhmError(f"{name} returned {fault}.")
    return answer


def _fault(answer: Neighbours, task: Task, rows: np.ndarray) -> str | None:
    index, memory, settings = np.asarray(answer.index), answer.memory, task.settings
    shape = len(rows), settings.k
    if index.shape != shape or index.dtype.kind not in "iu":
        return f"an index of {index.dtype} and shape {index.shape}, not integers of shape {shape}"
    if index.min() < 0 or index.max() >= len(memory):
        return f"rows {index.min()} to {index.max()} of a memory of {len(memory)} windows"
    if (np.diff(np.sort(index, axis=1)) == 0).any():
        return "the same window twice for one query"
    if not admissible(task.queries.time[rows, None], memory.end[index]).all():
        return "a window whose future had not ended by the query's anchor"
    if (
        settings.scope == "same"
        and (memory.channel[index] != task.queries.channel[rows, None]).any()
    ):
        return "a window of another channel, in a task that keeps to the query's own"
    if memory.future is not task.history.memory.future:
        chosen = np.unique(index)
        observed = futures(
            task.values, memory.channel[chosen], memory.anchor[chosen], settings.horizon
        )
        if settings.target != "fixed" or not np.allclose(
            memory.future[chosen], observed, atol=1e-5
        ):
            return "futures other than those observed. Altered ones belong in `paths`"
    paths = answer.paths
    if paths is not None and (
        paths.shape != (*shape, settings.horizon) or not np.isfinite(paths).all()
    ):
        return f"paths that are not finite numbers of shape {(*shape, settings.horizon)}"
    return None
