"""Deciding from its first lines whether a file is a table, baskets or one item a line, and what divides its cells."""

import re
from collections import Counter
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from kmeanspp.files.splitting import split_leniently
from kmeanspp.files.table import ReadOptions

# In order of preference: a comma is the likeliest to be part of a cell.
_SEPARATORS = "\t;|,"
_NUMBER = r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_IS_NUMBER = re.compile(_NUMBER).fullmatch
_SPACED_NUMBERS = re.compile(rf"\s*(?:{_NUMBER}|NA|nan)(?:[ \t]+(?:{_NUMBER}|NA|nan))+\s*")


@dataclass(frozen=True)
class Sample:
    """The first rows of a file, split at one separator and stripped."""

    separator: str
    rows: list[list[str]]
    lines: list[int]
    """How many lines each row takes."""

    @classmethod
    def of(cls, head: str, separator: str) -> "Sample":
        split = split_leniently(head, separator)
        rows = [[cell.strip() for cell in row] for row in split["cells"].to_list()]
        return cls(separator, rows, split["lines"].to_list())

    @property
    def filled(self) -> list[list[str]]:
        return [row for row in self.rows if any(row)]

    @property
    def width(self) -> int:
        """The commonest number of cells in a row, and the largest of those that tie."""
        counts = Counter(map(len, self.filled))
        return max(counts, key=lambda width: (counts[width], width), default=1)

    @property
    def regularity(self) -> float:
        """The share of rows with the commonest width, halved if the separator only ever pads them."""
        rows, width = self.filled, self.width
        if width == 1:
            return 0.0
        divides = fmean(sum(map(bool, row)) > 1 for row in rows) >= 0.1
        return fmean(len(row) == width for row in rows) * (1.0 if divides else 0.5)


Shape = Literal["table", "baskets", "lines"]


def find_dialect(head: str, extension: str, options: ReadOptions) -> tuple[Shape, Sample]:
    """What the lines hold, and their first rows as split. For lines, the separator is the line end."""
    present = options.separator or [separator for separator in _SEPARATORS if separator in head] or ","
    samples = [Sample.of(head, separator) for separator in present]
    best = max(samples, key=lambda sample: sample.regularity)
    if options.baskets and not _has_header(best):
        spaced = not options.separator and best.separator not in head and _is_spaced_numbers(head)
        return "baskets", Sample.of(head, " ") if spaced else max(samples, key=_count_items)
    if options.baskets is None and holds_baskets(most_split := max(samples, key=_count_items)):
        return "baskets", most_split
    if options.separator or _holds_table(best, head, declared=extension in (".csv", ".tsv", ".tab", ".psv")):
        return "table", best
    lines = head.removesuffix("\n").split("\n")
    return "lines", Sample("\n", [[line.strip()] for line in lines], [1] * len(lines))


def is_aligned_with_spaces(head: str) -> bool:
    """Whether the lines are numbers with runs of spaces between them, as NumPy's savetxt writes."""
    grouped_thousands = all(re.fullmatch(r"\s*-?[0-9]{1,3}(?: [0-9]{3})+\s*", line) for line in _last_lines(head))
    is_aligned = _is_spaced_numbers(head) or _is_spaced_table(head)
    return " " in head and "\t" not in head and is_aligned and not grouped_thousands


def _is_spaced_table(head: str) -> bool:
    """Whether every line has as many words, and numbers are at least half of them."""
    rows = [line.split() for line in _last_lines(head)]
    if len(rows) < 3 or len(set(map(len, rows))) > 1 or re.search(r"[;|]|,\D|\D,", head):
        return False
    return all(2 * sum(bool(_IS_NUMBER(cell)) for cell in row) >= max(len(row), 3) for row in rows)


def _last_lines(head: str) -> list[str]:
    lines = [line for line in head.split("\n") if line.strip()]
    return lines[len(lines) // 2 :][:20]


def _is_spaced_numbers(head: str) -> bool:
    lines = _last_lines(head)
    return bool(lines) and all(_SPACED_NUMBERS.fullmatch(line) and ", " not in line for line in lines)


def _count_items(sample: Sample) -> int:
    return sum(bool(cell) for row in sample.rows for cell in row)


def _has_header(sample: Sample) -> bool:
    """Whether even rows stand below names that never come back as items, and hold items that do or lists of them."""
    if sample.regularity < 0.95:
        return False
    first, *rest = sample.filled
    below = Counter(cell for row in rest for cell in row if cell)
    has_lists = sum(any(mark in cell for cell in row for mark in ",;|") for row in rest) * 2 > len(rest)
    return all(first[1:]) and below.keys().isdisjoint(first) and (len(below) < below.total() or has_lists)


def holds_baskets(sample: Sample) -> bool:
    """Whether rows of uneven length list short names, each of which turns up at any position."""
    rows = [[cell for cell in row if cell] for row in sample.filled]
    items = [item for row in rows for item in row]
    if len(rows) < 4 or max(Counter(map(len, rows)).values()) > 0.8 * len(rows):
        return False
    packed_left = all(full[: len(row)] == row for full, row in zip(sample.filled, rows, strict=True))
    if not packed_left or fmean(bool(_IS_NUMBER(item)) for item in items) > 0.2:
        return False
    if fmean(len(item.split()) for item in items) > 4 or fmean(len(set(row)) < len(row) for row in rows) > 0.2:
        return False
    later = {item for row in rows for item in row[1:]}
    return fmean(row[0] in later for row in rows) >= 0.3


def _holds_table(sample: Sample, head: str, *, declared: bool) -> bool:
    """Whether the separator divides columns, and is neither punctuation nor a lone column's decimal mark."""
    rows, width = sample.filled, sample.width
    if not rows:
        return True
    if width == 1 or not any(sum(map(bool, row)) > 1 for row in rows):
        return False
    body = rows[len(rows) // 2 :]
    if sample.separator == "," and len(rows[0]) == 1 and all(_IS_NUMBER(",".join(row)) for row in rows[1:]):
        return False
    if fmean(len(row) > 1 and any(map(_IS_NUMBER, row)) for row in body) >= 0.8:
        return True
    is_punctuation = sample.separator in ",;" and head.count(sample.separator + " ") * 2 > head.count(sample.separator)
    if is_punctuation:
        return declared and len(rows[0]) == width and sample.regularity >= 0.9
    return fmean(len(row) >= width for row in body) >= 0.9 or (
        declared and (len(rows[0]) >= width or sample.regularity > 0.5)
    )
