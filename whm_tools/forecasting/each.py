"""Doing one thing for each series, so that one which fails stops no other."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from whm_core.cache import no_cache
from whm_core.errors import WhmError
from whm_core.workers import run_unit, run_units
from whm_tools.reading.findings import by_name
from whm_tools.reading.panel import UserSeries

Result = TypeVar("Result")
_WORTH_A_POOL = 15  # starting the workers takes as long as fitting several long series
_WORTH_A_BAR = 40


def for_each(work: Mapping[str, Callable[[], Result]]) -> tuple[dict[str, Result], dict[str, str]]:
    """The results, and the reason for each failure, by the series' name."""
    return sorted_out({name: attempt(unit) for name, unit in work.items()})


def for_each_series(
    work: Callable[[UserSeries], Result],
    series: Sequence[UserSeries],
    *,
    jobs: int | None,
    label: str,
    fits: int = 1,
) -> tuple[dict[str, Result], dict[str, str]]:
    """The same, for work that fits each series so many times."""
    units = [partial(attempt, partial(work, one)) for one in series]
    outcomes = share_out(units, fits * cost_of_fitting(series), jobs, label)
    return sorted_out({one.name: found for one, found in zip(series, outcomes, strict=True)})


def cost_of_fitting(series: Iterable[UserSeries]) -> float:
    """In fits of a long series."""
    return sum(np.clip(len(one.values) / 10_000, 0.2, 1) for one in series)


def share_out(
    units: Sequence[Callable[[], Result]], cost: float, jobs: int | None, label: str
) -> list[Result]:
    """On the one pool if that pays, and else here. A user's data stays out of the cache."""
    with no_cache():
        if cost < _WORTH_A_POOL or jobs == 1 or len(units) == 1:
            return [run_unit(unit) for unit in units]
        return run_units(units, jobs=jobs, label=label if cost >= _WORTH_A_BAR else None)


def report(done: str, found: Mapping[str, object], failed: Mapping[str, str]) -> None:
    """A warning if some series failed, and an error if all did."""
    if not found:
        raise WhmError(f"No series can be {done}. {by_name(failed)}")
    if failed:
        warnings.warn(f"{len(failed)} series cannot be {done}. {by_name(failed)}", stacklevel=3)


def attempt(unit: Callable[[], Result]) -> Result | WhmError:
    try:
        return unit()
    except WhmError as error:
        return error.with_traceback(None)


def sorted_out(outcomes: dict[str, Result | WhmError]) -> tuple[dict[str, Result], dict[str, str]]:
    return (
        {name: one for name, one in outcomes.items() if not isinstance(one, WhmError)},
        {name: str(one) for name, one in outcomes.items() if isinstance(one, WhmError)},
    )
