"""One worked query: the windows that several retrievers choose for it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from whm_core.evaluation.metrics import analog_mse
from whm_core.protocol.asking import retrieve
from whm_core.protocol.retriever import Neighbours, Retriever
from whm_core.protocol.task import Task
from whm_core.protocol.windows import Windows
from whm_core.retrieval.pattern import Pattern
from whm_core.workers import run_units


def worked_example(
    task: Task, retrievers: Mapping[str, Retriever], *, seed: int = 0, jobs: int | None = None
) -> tuple[Windows, dict[str, Neighbours]]:
    """The query on which Pattern has its median error, so that no one picks a flattering one."""
    errors = analog_mse(retrieve(Pattern(), task).futures, task.queries.future)
    query = task.queries[np.argsort(errors)[[len(errors) // 2]]]
    alone = replace(task, queries=query)
    units = [partial(_chosen_only, retriever, alone, seed) for retriever in retrievers.values()]
    return query, dict(zip(retrievers, run_units(units, jobs=jobs, label="One query"), strict=True))


def _chosen_only(retriever: Retriever, task: Task, seed: int) -> Neighbours:
    """Leave the rest of the memory in the worker."""
    found = retrieve(retriever, task, seed)
    return replace(
        found, memory=found.memory[found.index[0]], index=np.arange(task.settings.k)[None]
    )
