"""The leak audit: alter what a retriever must not use, and see that its choices stay put."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from whm_core.data.series import Series
from whm_core.errors import WhmError
from whm_core.protocol.asking import retrieve
from whm_core.protocol.retriever import Retriever
from whm_core.protocol.settings import Settings
from whm_core.protocol.task import make_task
from whm_core.workers import run_units

Builder = Callable[[Series], Retriever]


def leak_audit(
    retriever: Retriever | Builder,
    series: Series,
    settings: Settings,
    *,
    cuts: int = 3,
    seed: int = 0,
    jobs: int | None = None,
) -> pd.DataFrame:
    """For each cut, the `queries` asked up to it, and how many `changed`. Any change is a leak.

    All rows from the cut on are replaced by noise, and the retriever is fitted and asked afresh.
    One that is built from the series must be given as a function of the series: data that it
    reaches in any other way cannot be altered, and so is not audited.
    """
    # Which queries a cap keeps depends on later data, and would shift a rule's random numbers.
    settings = replace(settings, query_caps=(*settings.query_caps[:2], series.values.size))
    anchors = np.unique(make_task(series, settings).queries.anchor)
    rows = anchors[np.linspace(0, len(anchors), cuts, endpoint=False).astype(int)]
    versions = [series, series, *(_noise_from(series, row, seed) for row in rows)]
    units = [partial(_choices, retriever, version, settings, seed) for version in versions]
    original, repeated, *altered = run_units(units, jobs=jobs, label="Auditing")
    if not original.equals(repeated):
        raise WhmError(
            "The retriever gave two answers on the same data, so it cannot be audited. "
            "Draw its random numbers from the seed that `fit` is given."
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
    retriever: Retriever | Builder, series: Series, settings: Settings, seed: int
) -> pd.DataFrame:
    """For each query, which windows were chosen, and a summary of any paths made from them."""
    task = make_task(series, settings)
    is_built = hasattr(retriever, "fit") and not isinstance(retriever, type)
    found = retrieve(retriever if is_built else retriever(series), task, seed)  # type: ignore
    parts = [found.memory.channel[found.index], found.memory.anchor[found.index]]
    if found.paths is not None:
        parts += [found.paths.mean(axis=1), found.paths.std(axis=1)]
    queries = [task.queries.channel, task.queries.anchor]
    return pd.DataFrame(
        np.hstack(parts), pd.MultiIndex.from_arrays(queries, names=["channel", "anchor"])
    )
