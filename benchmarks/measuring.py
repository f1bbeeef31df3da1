"""What the benchmarks share: a timer, a count of optimiser steps, and a gauge of memory."""

import contextlib
import math
import timeit
from collections.abc import Callable
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from whm_core.protocol.retriever import History
    from whm_core.training import Schedule


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median of so many runs."""
    return sorted(timeit.repeat(work, number=1, repeat=repeats))[repeats // 2]


def steps_taken(history: "History", schedule: "Schedule", selected: int) -> int:
    """By a reranker that selected so many epochs, and was then refitted."""
    first, second = (
        math.ceil(len(phase.queries) / schedule.batch_size)
        for phase in (history.train, history.validation)
    )
    selecting = min(selected + schedule.patience, schedule.max_epochs)
    return selecting * first + selected * (first + second)


def memory(process: psutil.Process) -> int:
    """Bytes in use by a process and its children. Pages that they share count more than once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += member.memory_info().rss
    return total
