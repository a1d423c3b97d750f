"""Cells to numbers, however they were typed: 1.234,5 or $1,234.50 or (12) or 12 kg."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from kmeanspp.files.answers import read_answers
from kmeanspp.files.cells import first_true, is_missing, spread

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|INR|Rs\.?)"
_UNIT = (
    r"(?:[%‰°\p{Sc}]|(?i:°[cf]|[μmck]?[mgl][23]?|t|in|ft|mi|sq\.? ?ft|lbs?|oz|cc|ha|[mk]?[svaw]|sec|mins?|h|hrs?"
    r"|hours?|days?|weeks?|months?|y|yrs?|years?|[km]?wh|[kmgt]b|[kmg]?hz|kcal|mph|km/[hl]|m/s|b?hp|bpm|k|pcs"
    r"|usd|eur|gbp|chf|kr|zł|kč|\p{Cyrillic}{1,3}|元|円|원)\.?)"
)
_PARTS = (
    rf"^(?P<open>\()?(?P<sign>[-+])? ?(?P<prefix>{_CURRENCY})? ?(?P<inner_sign>-)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?P<late_sign>-)? ?(?P<suffix>{_UNIT})?(?P<close>\))?$"
)
_ACCOUNTING_ZERO = rf"^\s*(?:{_CURRENCY}\s*-|-\s*{_CURRENCY})\s*$"
# Groups of two before the last group are the Indian 12,34,567.
_WITH_POINT = r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:(?:,[0-9]{2})*,[0-9]{3}|(?:[,' ][0-9]{3})+))(?:\.[0-9]+)?$"
_WITH_COMMA = r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+)(?:,[0-9]+)?$"
_POINT_BEFORE_THREE = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_LARGEST_UNSCALED = {"k": np.inf, "%": 1.0}
_NO_STRAYS = pl.Series(dtype=pl.UInt32)


@dataclass(frozen=True)
class Readings:
    """A column read both ways. The two differ only in cells such as 1,234, whose mark could be either kind."""

    with_point: pl.Series
    with_comma: pl.Series
    mark: str | None
    """The decimal mark that the other cells of the column use, if any do."""
    strays: pl.Series
    """The positions of cells that are neither numbers nor missing."""
    from_answers: bool = False
    """Whether the cells are a survey's answers in words."""
    drops_scale: bool = False
    """Whether the cells end in k or %, which their values leave out."""

    def values(self, mark: str | None) -> pl.Series:
        return self.with_comma if mark == "," else self.with_point

    def first_ambiguous(self) -> int | None:
        return None if self.with_comma is self.with_point else first_true(self.with_point != self.with_comma)


def read_numbers(cells: pl.Series) -> Readings:
    """Read a column of strings or numbers as floats, with null for every cell that is no finite number."""
    # In one chunk, the numbers pass to NumPy without a copy each time.
    values = (cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64, strict=False)).rechunk()
    if np.isfinite(values.to_numpy()).sum() == len(cells) - cells.null_count():
        first_cells = cells.head(100).to_list() if cells.dtype == pl.String else []
        if any(cell and "." in cell and not re.match(_POINT_BEFORE_THREE, cell) for cell in first_cells):
            return Readings(values, values, ".", _NO_STRAYS)
        if not first_cells or not cells.str.contains(".", literal=True).any():
            return Readings(values, values, None, _NO_STRAYS)
    if cells.dtype != pl.String:
        finite = values.set(~values.is_finite(), None)
        return Readings(finite, finite, None, values.is_infinite().arg_true())
    if not values.count() and (answers := read_answers(cells)) is not None:
        return Readings(answers, answers, None, _NO_STRAYS, from_answers=True)
    return _read_typed_numbers(cells, values)


def _read_typed_numbers(cells: pl.Series, plain: pl.Series) -> Readings:
    settled = plain.is_finite().fill_null(False) & ~cells.str.contains(_POINT_BEFORE_THREE)
    spellings = cells.filter(~settled).drop_nulls().rename("cell").value_counts()
    parsed, unit = _drop_foreign_units(_parse(spellings), n_plain=int(settled.sum()))
    # Among 12k, 500 is not 500k, and among 12%, 0.5 may be a half.
    unscaled = settled & (plain != 0) & (plain.abs() <= _LARGEST_UNSCALED.get(unit.lower(), 0))
    plain = plain.set(unscaled.fill_null(False), None)
    for_point = int(cells.filter(settled).str.contains(".", literal=True).sum())
    for_point += int(parsed.filter(pl.col("point").is_not_null(), pl.col("comma").is_null())["count"].sum())
    for_comma = parsed.filter(pl.col("comma").is_not_null(), pl.col("point").is_null())["count"].sum()

    def reading(*preference: str) -> pl.Series:
        numbers = parsed.select(pl.coalesce(preference)).to_series()
        looked_up = cells.replace_strict(parsed["cell"], numbers, default=None, return_dtype=pl.Float64)
        return plain.zip_with(settled.fill_null(False), looked_up)

    unread = parsed.filter(pl.col("point").is_null(), pl.col("comma").is_null())["cell"]
    strays = (cells.is_in(unread.filter(~is_missing(unread)).implode()) | unscaled).arg_true()
    mark = None if for_point == for_comma else "." if for_point > for_comma else ","
    return Readings(
        reading("point", "comma"),
        reading("comma", "point"),
        mark,
        strays,
        drops_scale=unit.lower() in _LARGEST_UNSCALED,
    )


def _parse(spellings: pl.DataFrame) -> pl.DataFrame:
    """Add each `cell`'s `unit`, and its value with a decimal `point` and with a decimal `comma` where it has one."""
    tidy = pl.col("cell").str.normalize("NFKC").str.strip_chars(" \t\r\n\0\u200b\ufeff").str.strip_prefix("'")
    tidy = tidy.str.replace_many({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
    # Exports write ="12" to keep Excel from changing a cell, and its accounting format shows zero as a dash.
    tidy = tidy.str.replace(r'^="(.*)"$', "$1").str.replace(_ACCOUNTING_ZERO, "0")
    negative = (pl.col("sign") == "-") | pl.any_horizontal(pl.col("open", "inner_sign", "late_sign").is_not_null())

    def value(pattern: str, grouping: str) -> pl.Expr:
        digits = pl.col("digits").str.replace_all(grouping, "").str.replace(",", ".", literal=True)
        size = (digits + pl.col("exponent").fill_null("")).cast(pl.Float64, strict=False)
        well_formed = pl.col("digits").str.contains(pattern) & (pl.col("open").is_null() == pl.col("close").is_null())
        return pl.when(well_formed & size.is_finite()).then(pl.when(negative).then(-size).otherwise(size))

    parts = spellings.with_columns(parts=tidy.str.extract_groups(_PARTS)).unnest("parts")
    return parts.select(
        *spellings.columns,
        unit=pl.coalesce("suffix", "prefix"),
        point=value(_WITH_POINT, "[,' ]"),
        comma=value(_WITH_COMMA, "[.' ]"),
    )


def _drop_foreign_units(parsed: pl.DataFrame, n_plain: int) -> tuple[pl.DataFrame, str]:
    """Unread the cells whose unit is not the column's, and give that. Among plain numbers, 5k is not 5."""
    numbers = parsed.filter(pl.col("point").is_not_null() | pl.col("comma").is_not_null())
    units = numbers.drop_nulls("unit").group_by("unit").agg(pl.col("count").sum()).sort("count", "unit")
    is_usual = pl.col("count") * 2 > n_plain + numbers["count"].sum()
    usual = units.tail(1).filter(is_usual | pl.col("unit").str.contains(f"^{_CURRENCY}$"))["unit"]
    accepted = pl.col("unit").is_null() | pl.col("unit").is_in(usual.implode())
    kept = parsed.with_columns(pl.when(accepted).then(pl.col(name)).alias(name) for name in ("point", "comma"))
    return kept, "".join(usual)


def numbers_among(cells: Iterable[str]) -> dict[str, float]:
    """The cells that spell a number, each judged alone, with their values. It is meant for a few rows."""
    parsed = _parse(pl.DataFrame({"cell": list(set(cells))}, schema={"cell": pl.String}))
    return dict(parsed.select("cell", pl.coalesce("point", "comma")).drop_nulls().iter_rows())


def may_hold_numbers(cells: pl.Series) -> bool:
    """A quick look at a sample, which spares a column of words the full reading."""
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric()
    if cells.head(100).cast(pl.Float64, strict=False).null_count() * 2 <= min(len(cells), 100):
        return True
    sample = spread(cells.drop_nulls())
    sample = sample.filter(~is_missing(sample))
    like_numbers = sample.str.contains(rf"^\W*(?:[A-Z]{{1,3}}\W+)?\d.{{0,40}}$|{_ACCOUNTING_ZERO}")
    return like_numbers.sum() * 3 >= len(sample) or read_answers(sample) is not None


def retyped(cells: pl.Series, numbers: pl.Series | None = None) -> pl.Series:
    """A column of strings as numbers if that loses nothing: 007 and ids too long for a spreadsheet stay text.

    For a column that has been read as `numbers`, only the values count: 1,50 becomes 1.5, and NA a gap.
    """
    if cells.dtype != pl.String or cells.null_count() == len(cells):
        return cells
    whole = r"-?(?:0|[1-9][0-9]{0,14})"
    if cells.str.contains(f"^{whole}$").all():
        return cells.cast(pl.Int64)
    if numbers is None:
        is_exact = cells.str.contains(rf"^{whole}(?:\.[0-9]{{0,19}}[1-9])?$").all()
        return cells.cast(pl.Float64) if is_exact else cells
    plain = cells.str.contains(r"^\s*[-+]?[0-9.,' ]+(?:[eE][-+]?[0-9]+)?\s*$") & numbers.is_not_null()
    is_code = cells.str.contains(r"^\s*(?:0[0-9]|[0-9]{16,}\s*$)").any()
    return numbers if is_missing(cells.filter(~plain)).all() and not is_code else cells
