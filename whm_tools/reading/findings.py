"""What reading set aside, to be told to the user."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from whm_core.errors import WhmError

_NAMED = 5


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by the series' name

    def set_aside(self, what: str, items: Collection[object]) -> None:
        if len(items):
            self.notes.append(f"Set aside {what}: {listed(items)}.")

    def nothing_left(self) -> WhmError:
        return WhmError(f"No series can be used. {by_name(self.skipped)}")


def listed(items: Iterable[object], most: int = 12) -> str:
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(repr(text[:60]) for text in texts[:most]) + rest


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise WhmError(f"The limit is {limit:,} {what}, and this is more. Split the data.")


def by_name(reasons: Mapping[str, str]) -> str:
    """The first few, as sentences."""
    named = [f"{name!r}: {reason.rstrip('.')}." for name, reason in reasons.items()]
    more = f" And {len(named) - _NAMED:,} more." if len(named) > _NAMED else ""
    return " ".join(named[:_NAMED]) + more
