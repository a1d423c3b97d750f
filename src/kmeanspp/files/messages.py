"""What the user is told: mistakes, and decisions with the options that reverse them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """A mistake in a file or an option. The message is one line that names the place and the remedy."""


@dataclass(frozen=True)
class Note:
    """A decision taken on the user's behalf."""

    text: str
    option: str = ""


@dataclass
class Notes:
    """The decisions of one run, in order."""

    entries: list[Note] = field(default_factory=list)

    def add(self, text: str, option: str = "") -> None:
        self.entries.append(Note(text, option))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, length: int = 40) -> str:
    text = " ".join(text[: 4 * length].split())
    return text if len(text) <= length else text[: length - 1] + "…"


def quoted(value: object) -> str:
    return f'"{shortened(str(value))}"'


def listed(items: Sequence[object], most: int = 8, length: int = 60) -> str:
    names = ", ".join(shortened(str(item), length) for item in items[:most])
    return names if len(items) <= most else f"{names} and {len(items) - most:,} more"


def printable(text: str) -> str:
    """The text on one line, with no character that a terminal would obey."""
    return _CONTROLS.sub(lambda found: " " if found[0].isspace() else "\N{REPLACEMENT CHARACTER}", text)
