"""What the user is told: mistakes, and decisions with the options that reverse them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MORE = " More follow further on."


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

    def merge(self, piece: "Notes") -> None:
        """Add the notes on one piece of a large file. The first of each kind stands for those that follow."""
        for note in piece.entries:
            at = next((at for at, known in enumerate(self.entries) if _kind(known) == _kind(note)), None)
            if at is None:
                self.entries.append(note)
            elif not note.text.startswith("Read") and not self.entries[at].text.endswith(_MORE):
                self.entries[at] = Note(self.entries[at].text + _MORE, note.option)


def _kind(note: Note) -> tuple[str, ...]:
    """A note's first words without its numbers and plurals or, for one about a cell, its column."""
    text = re.sub(r"[\d,]+|s\b", "", note.text)
    return note.option, *(re.findall(r"column (.*?) hold", text) or text.split()[:2])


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
