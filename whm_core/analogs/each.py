"""Doing one thing for each series, so that one which fails stops no other."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from whm_core.data.files.findings import by_name
from whm_core.data.files.panel import UserSeries
from whm_core.errors import WhmError
from whm_core.threads import one_thread
from whm_core.workers import run_units

Result = TypeVar("Result")
_WORTH_A_POOL = 40  # starting the workers takes as long as fitting some tens of long series


def for_each(work: Mapping[str, Callable[[], Result]]) -> tuple[dict[str, Result], dict[str, str]]:
    """The results, and the reason for each failure, by the series' name."""
    return _sorted_out({name: _attempt(unit) for name, unit in work.items()})


def for_each_series(
    work: Callable[[UserSeries], Result],
    series: Sequence[UserSeries],
    *,
    jobs: int | None,
    label: str,
    fits: int = 1,
) -> tuple[dict[str, Result], dict[str, str]]:
    """The same, for work that fits each series so many times: on the one pool, if that pays."""
    units = {one.name: partial(work, one) for one in series}
    cost = fits * sum(np.clip(len(one.values) / 10_000, 0.2, 1) for one in series)
    if cost < _WORTH_A_POOL or jobs == 1 or len(series) == 1:
        with one_thread():
            return for_each(units)
    outcomes = run_units(
        [partial(_attempt, unit) for unit in units.values()], jobs=jobs, label=label
    )
    return _sorted_out(dict(zip(units, outcomes, strict=True)))


def report(done: str, found: Mapping[str, object], failed: Mapping[str, str]) -> None:
    """A warning if some series failed, and an error if all did."""
    if not found:
        raise WhmError(f"No series can be {done}. {by_name(failed)}")
    if failed:
        warnings.warn(f"{len(failed)} series cannot be {done}. {by_name(failed)}", stacklevel=3)


def _attempt(unit: Callable[[], Result]) -> Result | WhmError:
    try:
        return unit()
    except WhmError as error:
        return error.with_traceback(None)


def _sorted_out(outcomes: dict[str, Result | WhmError]) -> tuple[dict[str, Result], dict[str, str]]:
    return (
        {name: one for name, one in outcomes.items() if not isinstance(one, WhmError)},
        {name: str(one) for name, one in outcomes.items() if isinstance(one, WhmError)},
    )
