"""Turning short texts into tokens."""

import html
import operator
import re
import runpy
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from importlib import resources
from itertools import filterfalse
from typing import Any, TypeAlias

Tokenizer: TypeAlias = str | Callable[[str], Iterable[Any]] | None

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana, and Chinese characters.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_LINK = re.compile(
    rf"""(?: https?(?: : | \.\.\. ) | ftp:// | (?<![a-z0-9]) www\.
           | (?<![a-z0-9.-]) [a-z0-9.-]+ \.[a-z]{{2,3}}/  # A bare host, as in bit.ly/x.
         ) [^\s{_UNSPACED}]*""",
    re.VERBOSE,
)
_NAME = re.compile(rf"@(?<![a-z0-9]@)(?:[^\W{_UNSPACED}]+|\w+)")
# Contractions shorten stop words, and would otherwise leave a stray "s" or "t" for unrelated texts to share.
_CONTRACTION = re.compile(r"\b[a-z]+n't\b|(?<=\w)'(?:s|m|d|re|ve|ll)\b")
_LOOSE_ACCENT = re.compile(" [\u0300-\u036f\u3099\u309a]+")  # What normalising makes of signs such as the macron.
_FIRST_EMOJI = 0x2600


class _Spacing(dict[int, str]):
    """A table for `str.translate` that keeps words, sets emoji apart and turns all else into spaces."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if (category == "Cf" and character != "\u200b") or "VARIATION SELECTOR" in unicodedata.name(character, ""):
            spaced = ""  # Invisible, and no break between words.
        elif category[0] in "LNM" and category != "Me":
            spaced = character
        else:
            emoji = category == "So" and code >= _FIRST_EMOJI and character not in "\ufffc\ufffd"
            spaced = f" {character} " if emoji else " "
        self[code] = spaced
        return spaced


_SPACING = _Spacing()
_ASCII_SPACING = "".join(_SPACING[code] for code in range(128)).encode().ljust(256)  # Bytes translate far quicker.


@cache
def _stop_words() -> frozenset[str]:
    # Importing scikit-learn's list would bring in SciPy's statistics, which takes longer than a small fit.
    path = resources.files("sklearn") / "feature_extraction" / "_stop_words.py"
    return frozenset({*runpy.run_path(str(path))["ENGLISH_STOP_WORDS"], "rt"})


def words(text: str) -> list[str]:
    """The default tokens of a text, in order and with repeats.

    >>> words("RT @ann: It's #Boston's marathon &amp; more! http://t.co/x")
    ['boston', 'marathon']
    """
    if "&" in text:
        text = html.unescape(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.replace("\u2019", "'").replace("\u00b4", "'"))
        text = _LOOSE_ACCENT.sub(" ", text)
    text = text.casefold()
    # Most texts need none of the patterns, and looking for a character is much quicker.
    if "/" in text or "http" in text or "www." in text:
        text = _LINK.sub(" ", text)
    if "@" in text:
        text = _NAME.sub(" ", text)
    if "'" in text:
        text = _CONTRACTION.sub(" ", text)
    if text.isascii():
        return _spaced_words(text.encode().translate(_ASCII_SPACING).decode())
    if len(pieces := _UNSPACED_RUN.split(text.translate(_SPACING))) == 1:
        return _spaced_words(pieces[0])
    runs, others = pieces[1::2], _spaced_words(" ".join(pieces[::2]))
    # In such text, a character that a digit or a bracket cuts off is a fragment, which counts only if there is no more.
    tokens = [word for word in others if len(word) > 1 or not word.isalnum()]
    for run in runs:
        tokens += map(operator.add, run, run[1:])
    return tokens or runs + others


def _spaced_words(text: str) -> list[str]:
    return list(filterfalse(_stop_words().__contains__, text.split()))


def splitter(tokenizer: Tokenizer) -> Callable[[str], Iterable[Any]]:
    """The function that a `tokenizer` parameter stands for."""
    if callable(tokenizer):
        return tokenizer
    if tokenizer not in (None, "whitespace"):
        raise ValueError(f"tokenizer must be None, 'whitespace' or a function, not {tokenizer!r}.")
    return words if tokenizer is None else str.split
