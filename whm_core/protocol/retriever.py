"""What a retriever and a guide are, what they may learn from, and the rules of their answers."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from whm_core.cache import caching_allowed
from whm_core.errors import WhmError
from whm_core.protocol.settings import Settings
from whm_core.protocol.windows import Queries, RobustScaler, Windows, admissible, futures

if TYPE_CHECKING:
    from whm_core.protocol.task import Task


@dataclass(frozen=True)
class Phase:
    """Past queries, with their futures, and the memory that was there before the first of them."""

    memory: Windows
    queries: Windows


@dataclass(frozen=True, kw_only=True)
class History:
    """All that a retriever may learn from. It ends where the test queries begin."""

    settings: Settings
    memory: Windows  # what test queries retrieve from
    train: Phase
    validation: Phase
    values: np.ndarray  # (channels, rows), standardised
    train_end: int  # the first validation row
    calendar: np.ndarray  # seconds since 1970 for each time, test times too: it is known ahead
    train_mean_future: np.ndarray  # (channels, horizon), over the training queries
    mean_future: np.ndarray  # the same, over training and validation queries
    context_scaler: RobustScaler | None = None  # what scaled every window's context
    scale: float = 1  # the size of a large move, where values are not standardised
    aligned: bool = True  # False: the channels have gaps, or each counts its own rows


@dataclass(frozen=True)
class Neighbours:
    """Each query's chosen windows, best first."""

    memory: Windows
    index: np.ndarray  # (queries, k) rows of `memory`
    paths: np.ndarray | None = None  # (queries, k, horizon), in place of futures as a forecast

    @property
    def futures(self) -> np.ndarray:
        return self.memory.future[self.index]

    @property
    def forecasts(self) -> np.ndarray:
        return self.futures if self.paths is None else self.paths


Retrieve = Callable[[Queries], Neighbours]


class Retriever(Protocol):
    """Anything whose `fit` returns a function from queries to their `settings.k` neighbours.

    Three attributes are optional:

    - `lookback`: how many steps of each query's past it wants, if not the task's.
    - `seeded = False`: it ignores the seed, so it is run once.
    - `batched = True`: it treats each query alone, so it may be handed all of them at once. Later
      queries' pasts hold earlier ones' futures, so otherwise it is asked a moment at a time.
    """

    def fit(self, history: History, seed: int) -> Retrieve: ...


class Guide(Protocol):
    """It maps a row of inputs to a row of `horizon` future values.

    The first `lookback` inputs are the past. Past and future are both measured from the past's
    last value, in units of the past's own size. The other inputs describe the window further.

    If `fit` takes a `sample_weight`, it is given the squares of those units. A guide with
    `pretrained = True` learns nothing here, so it is taken at its word and not cross-fitted.
    """

    def fit(self, inputs: np.ndarray, futures: np.ndarray) -> Any: ...

    def predict(self, inputs: np.ndarray) -> np.ndarray: ...


def retrieve(retriever: Retriever, task: "Task", seed: int = 0) -> Neighbours:
    """Fit a retriever on a task's history, and return its neighbours for the test queries."""
    if isinstance(retriever, type):
        raise WhmError(f"Pass an instance, {retriever.__name__}(), and not the class.")
    if not hasattr(retriever, "fit"):
        raise WhmError(f"A {type(retriever).__name__} is no retriever: it has no `fit` method.")
    _make_read_only(task)
    with caching_allowed(task.settings.cache):
        return ask(retriever, retriever.fit(task.history, seed), task)


def _make_read_only(value: object) -> None:
    """Every method shares a task's arrays, so none may edit them in place."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif is_dataclass(value):
        for part in vars(value).values():
            _make_read_only(part)


def ask(retriever: Retriever, fitted: Retrieve, task: "Task") -> Neighbours:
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


def _checked(answer: Neighbours, task: "Task", rows: np.ndarray, name: str) -> Neighbours:
    if not isinstance(answer, Neighbours):
        raise WhmError(f"{name} returned a {type(answer).__name__}, not Neighbours(memory, index).")
    if fault := _fault(answer, task, rows):
        raise WhmError(f"{name} returned {fault}.")
    return answer


def _fault(answer: Neighbours, task: "Task", rows: np.ndarray) -> str | None:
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
