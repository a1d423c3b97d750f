"""Amounts of memory, as people write them."""

import re

DEFAULT_MEMORY_LIMIT = 512 << 20
_PREFIXES = " kmgt"


def parse_size(size: float | str | None) -> int:
    """Bytes, from a number or from text such as "2GB" or "512 MiB". None is the default limit."""
    if size is None:
        return DEFAULT_MEMORY_LIMIT
    if isinstance(size, str):
        match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
        if match is None or not float(match[1]):
            raise ValueError(f"memory_limit={size!r} is not a size. Give a number of bytes, or text such as '2GB'.")
        size = float(match[1]) * (1024 if match[3] else 1000) ** _PREFIXES.index(match[2] or " ")
    return max(int(size), 1)
