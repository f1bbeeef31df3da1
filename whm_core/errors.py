"""Errors that a user can cause and put right. `whm` prints them without a traceback."""

import difflib
from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any


class WhmError(ValueError):
    """The message names the cause and, where there is one, the remedy."""


class DataUnavailable(WhmError):
    """A data set is not on this machine and could not be fetched."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    spellings = {option.lower(): option for option in known}
    if near := difflib.get_close_matches(word.lower(), spellings, n=1):
        return f"Did you mean {spellings[near[0]]!r}?"
    return f"Choose from: {', '.join(spellings.values())}."


def check_choice(what: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise WhmError(f"There is no {what} {value!r}. {suggest(str(value), known)}")


def check_counts(least: int = 1, /, **counts: Any) -> None:
    for name, count in counts.items():
        whole = isinstance(count, Integral) and not isinstance(count, bool)
        if count is not None and not (whole and count >= least):
            raise WhmError(f"{name} must be a whole number, at least {least}, and not {count!r}.")
