"""What reading set aside, to be told to the user."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by the series' name


def listed(names: Iterable[object], most: int = 8) -> str:
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
