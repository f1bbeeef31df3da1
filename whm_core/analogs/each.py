"""Doing one thing for each series, so that one which fails stops no other."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from whm_core.errors import WhmError
from whm_core.threads import one_thread
from whm_core.workers import run_units

Result = TypeVar("Result")
Work = Mapping[str, Callable[[], Result]]
_WORTH_A_POOL = 40  # starting the workers takes as long as fitting some tens of series
_NAMED = 5


def for_each(work: Work[Result]) -> tuple[dict[str, Result], dict[str, str]]:
    """The results, and the reason for each failure, by the series' name."""
    return _sorted_out({name: _attempt(unit) for name, unit in work.items()})


def for_each_costly(
    work: Work[Result], jobs: int | None, label: str
) -> tuple[dict[str, Result], dict[str, str]]:
    """The same, on the one pool of workers where there is enough to do."""
    if len(work) < _WORTH_A_POOL or jobs == 1:
        with one_thread():
            return for_each(work)
    outcomes = run_units(
        [partial(_attempt, unit) for unit in work.values()], jobs=jobs, label=label
    )
    return _sorted_out(dict(zip(work, outcomes, strict=True)))


def by_name(reasons: Mapping[str, str]) -> str:
    """The first few, as sentences."""
    named = [f"{name!r}: {reason.rstrip('.')}." for name, reason in reasons.items()]
    more = f" And {len(named) - _NAMED} more." if len(named) > _NAMED else ""
    return " ".join(named[:_NAMED]) + more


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
