"""The paper's retrievers, and a user's own, as weights for the candidates of a user's series."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError, check_choice
from whm_core.guidance.guided import Guided
from whm_core.guidance.guides import Ridge
from whm_core.protocol.retriever import History, Phase, Retriever, retrieve
from whm_core.protocol.settings import Settings
from whm_core.protocol.task import Task
from whm_core.protocol.windows import (
    RobustScaler,
    Windows,
    admissible,
    context_features,
    futures,
    pasts,
)
from whm_core.retrieval.pattern import Pattern
from whm_core.retrieval.reranker import Learned
from whm_core.retrieval.rules import ANCHORED_L2
from whm_core.training import Schedule
from whm_tools.forecasting.memory import Pick, Round
from whm_tools.forecasting.timeline import Timeline
from whm_tools.reading.clock import SECOND

LEARNED = Learned(schedule=Schedule(max_epochs=8, patience=3), precision="float32")
RETRIEVERS: dict[str, Retriever | str] = {
    "relevance": "relevance",
    "equal": "equal",
    "pattern": Pattern(),
    "anchored_l2": ANCHORED_L2,
    "guided": Guided(guide=Ridge(), max_windows=20_000),
    "learned": LEARNED,
}
_FEWEST_CANDIDATES = 8  # with fewer, there is nothing to choose, and all count the same
_MOST_QUERIES = 512  # that a retriever is given to learn from, in each phase


def checked_retriever(retriever: Any) -> Any:
    if isinstance(retriever, str):
        retriever = "relevance" if retriever == "scenarios" else retriever
        check_choice("retriever", retriever, RETRIEVERS)
    elif isinstance(retriever, type) or not hasattr(retriever, "fit"):
        raise WhmError(
            f"A retriever is a name, or an instance with a `fit` method, and not {retriever!r}."
        )
    return retriever


def picker(retriever: Any, timeline: Timeline, standing: np.ndarray) -> Pick:
    """`standing` is each series' anchor when the retriever is fitted."""
    retriever = RETRIEVERS[retriever] if isinstance(retriever, str) else retriever
    if isinstance(retriever, str):
        return retriever
    return partial(_weights, retriever, timeline, standing)


def _weights(
    retriever: Retriever, timeline: Timeline, standing: np.ndarray, one: Round
) -> np.ndarray:
    """Its neighbours' weights fall evenly with their rank, and the other candidates have none."""
    earliest = timeline.query_time(one.queries).min()
    usable = np.flatnonzero(admissible(earliest, timeline.end_time(one.candidates)))
    if len(usable) < _FEWEST_CANDIDATES:
        return np.ones((len(one.queries), len(one.candidates)))
    task = _task(timeline, standing, one.queries, one.candidates[usable])
    phases = task.history.train, task.history.validation
    if isinstance(retriever, Learned) and not all(len(p.memory) * len(p.queries) for p in phases):
        raise WhmError(
            f"The history is too short to train a reranker for horizon {timeline.horizon}."
        )
    found = retrieve(retriever, task)
    given, used = task.history.memory, found.memory
    if not np.array_equal([used.channel, used.anchor], [given.channel, given.anchor]):
        raise WhmError(f"{type(retriever).__name__} must answer from the memory that it was given.")
    weights = np.zeros((len(one.queries), len(one.candidates)))
    np.put_along_axis(weights, usable[found.index], np.linspace(2, 1, task.settings.k), axis=1)
    return weights


def _task(
    timeline: Timeline, standing: np.ndarray, queries: np.ndarray, memory: np.ndarray
) -> Task:
    """The core's task, with this memory. A gap is its latest reading, as retrievers take none."""
    series = np.unique(timeline.series[np.concatenate([queries, memory])])
    first, lengths = timeline.first[series], (timeline.now - timeline.first)[series]
    ages = np.arange(lengths.max() + timeline.horizon)
    rows = first[:, None] + np.minimum(ages, lengths[:, None] - 1)
    past = ages < (standing[series] - first)[:, None]
    values = pd.DataFrame(timeline.values[rows]).ffill(axis=1).to_numpy()
    spread = values.std(axis=1, where=past, keepdims=True)
    values = (values - values.mean(axis=1, where=past, keepdims=True)) / (spread + (spread < 1e-9))
    values, calendar = values.astype(np.float32), np.unique(timeline.time)
    lookback, horizon = timeline.traits.lookback, timeline.horizon

    def cut(anchors: np.ndarray) -> Windows:
        channel, anchor = series.searchsorted(timeline.series[anchors]), timeline.age(anchors)
        seen = pasts(values, channel, anchor, lookback)
        return Windows(
            channel=channel,
            anchor=anchor,
            time=calendar.searchsorted(timeline.query_time(anchors)),
            end=calendar.searchsorted(timeline.end_time(anchors)),
            past=seen,
            context=context_features(seen),
            future=futures(values, channel, anchor, horizon),
        )

    windows, asked = cut(memory), cut(queries)
    scaler = RobustScaler.fit(windows.context)
    windows, asked = (replace(one, context=scaler(one.context)) for one in (windows, asked))
    edges = np.quantile(windows.end, [0.5, 0.8, 1], method="lower") + 1

    def phase(start: int, end: int) -> Phase:
        own = np.flatnonzero((windows.time >= start) & (windows.end < end))
        return Phase(windows[windows.end < start], windows[own[:: 1 + len(own) // _MOST_QUERIES]])

    train, k = phase(*edges[:2]), int(np.clip(len(windows) // 4, 1, 100))
    mean_future = np.tile(windows.future.mean(axis=0), (len(series), 1))
    known = past & (timeline.time[rows] < timeline.query_time(queries).min())
    history = History(
        settings=Settings(
            horizon=horizon,
            lookback=lookback,
            stride=1,
            k=k,
            pool_size=max(k, min(2 * k, len(train.memory))),
            scope="cross",
            cache=False,
        ),
        memory=windows,
        train=train,
        validation=phase(*edges[1:]),
        values=np.where(known, values, np.nan)[:, : known.sum(axis=1).max()],
        train_end=int(edges[1]),
        calendar=calendar // SECOND if np.isfinite(timeline.step).any() else calendar,
        train_mean_future=mean_future,
        mean_future=mean_future,
        context_scaler=scaler,
        aligned=False,
    )
    channels = tuple(timeline.traits.names[number] for number in timeline.number[series])
    return Task(
        dataset="your data",
        variant="",
        channels=channels,
        history=history,
        queries=asked,
        values=values,
    )
