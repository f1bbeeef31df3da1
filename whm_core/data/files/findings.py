"""What reading set aside, to be told to the user."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from whm_core.errors import WhmError


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by the series' name

    def set_aside(self, what: str, items: Collection[object]) -> None:
        if len(items):
            self.notes.append(f"Set aside {what}: {listed(items)}.")

    def reasons(self, most: int = 3) -> str:
        told = [f"{name!r}: {reason}." for name, reason in list(self.skipped.items())[:most]]
        rest = len(self.skipped) - most
        return " ".join(told) + (f" So too {rest:,} more." if rest > 0 else "")

    def nothing_left(self) -> WhmError:
        return WhmError(f"No series can be used. {self.reasons()}")


def listed(items: Iterable[object], most: int = 12) -> str:
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(repr(text[:60]) for text in texts[:most]) + rest


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise WhmError(f"The limit is {limit:,} {what}, and this is more. Split the data.")
