"""The fixed answers of a survey, such as Agree or Yes, as numbers."""

import polars as pl

from kmeanspp.files.cells import is_missing


def _bipolar(low: str, high: str, extremes: tuple[str, ...]) -> dict[str, float]:
    scale = {low: 2.0, high: 4.0, f"neither {high} nor {low}": 3.0, f"neither {low} nor {high}": 3.0}
    scale |= {f"{degree} {low}": 2.5 for degree in ("somewhat", "slightly")}
    scale |= {f"{degree} {high}": 3.5 for degree in ("somewhat", "slightly")}
    return scale | {f"{degree} {word}": value for degree in extremes for word, value in ((low, 1.0), (high, 5.0))}


ANSWERS: dict[str, float] = {
    "no": 0,
    "false": 0,
    "yes": 1,
    "true": 1,
    "neutral": 3,
    "undecided": 3,
    "never": 1,
    "rarely": 2,
    "seldom": 2,
    "sometimes": 3,
    "often": 4,
    "always": 5,
    "very poor": 0,
    "poor": 1,
    "fair": 2,
    "good": 3,
    "very good": 4,
    "excellent": 5,
    **_bipolar("disagree", "agree", ("strongly",)),
    **_bipolar("dissatisfied", "satisfied", ("very",)),
    **_bipolar("unlikely", "likely", ("very",)),
    **_bipolar("unimportant", "important", ("very",)),
}


def read_answers(cells: pl.Series) -> pl.Series | None:
    """A column of strings as numbers, if it holds nothing but answers and gaps. Among numbers, No is not 0."""
    words = cells.str.strip_chars().str.to_lowercase()
    given = words.filter(~is_missing(words))
    if given.is_empty() or not given.is_in(list(ANSWERS)).all():
        return None
    return words.replace_strict(list(ANSWERS), pl.Series(list(ANSWERS.values()), dtype=pl.Float64), default=None)
