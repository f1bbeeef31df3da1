"""Errors that a user can cause and put right. `whm` prints them without a traceback."""

import difflib
import os
from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any


class WhmError(ValueError):
    """The message names the cause and, where there is one, the remedy."""


class DataUnavailable(WhmError):
    """A data set is not on this machine and could not be fetched."""


def option(name: str, *values: object) -> str:
    """An option as its user writes it: `dayfirst=True` in Python, `--dayfirst` on the command line.

    `whm analyze` sets WHM_FLAGS, which its kernel and workers inherit.
    """
    if not os.environ.get("WHM_FLAGS"):
        shown = list(values) if name.endswith("_values") else values and values[0]
        return f"{name}={shown!r}" if values else name
    flag = "future" if name == "X_df" else name.replace("_", "-")
    if values and isinstance(values[0], bool):
        return f"--{flag}" if values[0] else f"--no-{flag}"
    return " ".join([f"--{flag}", *map(str, values)])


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
