"""Deciding what each column is."""

import re
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl

from kmeanspp.files.cells import as_text, is_missing, spread
from kmeanspp.files.numbers import may_hold_numbers
from kmeanspp.prepare.source import Source, for_each_column


class Role(StrEnum):
    """What a column is, in the words that the user reads."""

    MEASURE = "measure"
    CODE = "code"
    RATING = "small whole numbers"
    YEAR = "year"
    DATE = "date"
    ID = "id"
    ROW_NUMBER = "row number"
    TEXT = "text"
    ITEMS = "list"
    VECTOR = "vector"
    CONSTANT = "constant"
    MOSTLY_EMPTY = "mostly empty"
    EMPTY = "empty"
    RESULT = "earlier result"


@dataclass(frozen=True)
class Column:
    name: str
    role: Role
    words: float = 0.0
    """The mean number of words in a cell of text."""


_ID_WORDS = {"id", "uid", "uuid", "guid", "sku", "ssn", "isbn", "ean", "upc", "identifier"}
_CODE_WORDS = {"code", "zip", "zipcode", "postcode", "postal", "plz", "phone", "telephone", "fips"}
# These name an id only if no value repeats: a page number or a price index is no id.
_KEY_WORDS = {"no", "nr", "num", "number", "#", "№", "key", "index", "idx", "row", "serial", "编号", "序号", "番号"}
# Alone, these do too: in "spend per customer" they do not.
_RECORD_WORDS = {"account", "acct", "invoice", "order", "customer", "client", "member", "ticket", "ref", "reference"}
# An invoice's number is its id also where each of its lines repeats it.
_RECORD_ID = re.compile(rf"(?:{'|'.join(sorted(_RECORD_WORDS))}|user|transaction|receipt)(?:id|no|nr|number|#)")
_CATEGORY_WORDS = {"class", "label", "target", "cluster", "group", "type", "category", "segment", "region", "status"}
_CATEGORY_WORDS |= {"month", "weekday", "quarter", "gender", "sex", "digit"}
_MEASURE_WORDS = {"age", "income", "salary", "price", "amount", "score", "spend", "sales", "revenue", "cost", "balance"}
_MEASURE_WORDS |= {"total", "count", "population", "height", "weight", "length", "size", "value"}
_YEAR_WORDS = {"year", "yr", "jahr", "année", "año", "ano", "год", "年", "yob", "birthyear", "vintage", "season"}
_DATE_WORDS = {"date", "datum", "fecha", "time", "timestamp", "datetime", "ts", "dt", "at", "dob", "created", "updated"}
_DATE_WORDS |= {"joined", "signup", "registered", "born", "birthday", "birthdate", "hired", "since", "expiry"}
_WORDS_ENDING_IN_ID = re.compile(r"(?:pa|ac|lip|liqu|flu|sol|hum|val|gr|br|rap|o|\bb|\ba|\bm|\bk)id$")
# Spreadsheet serial days, yyyymmdd, and seconds or milliseconds since 1970, each from about 1970 to 2070.
_DATE_RANGES = ((25_000, 62_000), (19_000_101, 21_001_231), (3e8, 3.2e9), (3e11, 3.2e12))
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"(?i)^\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?:\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{4}}-\d\d|\d\d?:\d\d"
    rf"|\d\d?[ -]{_MONTH}[ ,-]+\d{{2,4}}|{_MONTH} \d+,?)"
    r"(?:[\sT:,-](?:[\d\sT:.,+Z-]|[ap]m|utc|gmt)*)?$"
)
_INDEX_NAME = re.compile(r"Unnamed: 0(?:\.\d+)?|__index_level_\d+__|\.\.\.1")
_MOST_RATING_LEVELS = 6


def classify(source: Source) -> list[Column]:
    """Give every column of the table its role."""
    cells = source.table.cells
    numeric = {column.name for column in cells if may_hold_numbers(column)}
    for_each_column(source.readings, list(numeric), cells.height)
    columns = [_classify(source, column, column.name in numeric, is_first=not at) for at, column in enumerate(cells)]
    columns = [Column(c.name, Role.ROW_NUMBER) if _is_frame_index(source, c) else c for c in columns]
    if [column.name for column in columns[-2:]] == ["cluster", "distance"] and len(columns) > 2:
        columns[-2:] = [Column(column.name, Role.RESULT) for column in columns[-2:]]
    return columns


def _is_frame_index(source: Source, column: Column) -> bool:
    """Whether these are row numbers that pandas or R saved. Filtering and joining leave gaps and repeats in them."""
    if column.role != Role.MEASURE:
        return False
    if not _INDEX_NAME.fullmatch(column.name):
        names = source.table.cells.columns if column.name == "column_1" and source.table.named else []
        if len(names) < 2 or names[0] != column.name or names[1] == "column_2":
            return False
    values = source.glance(column.name)
    return not values.has_nulls() and ((values >= 0) & (values % 1 == 0)).all()


def name_words(name: str) -> list[str]:
    """The words of CustomerID, customer_id or Customer ID, in lower case and without any unit in brackets."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", re.sub(r"(?<=\S)\s*[(\[].*", "", name))
    return re.findall(r"[^\W_]+|[#№]", spaced.lower())


def count_words(cells: pl.Series) -> float:
    """The mean number of words in a cell. Two Chinese or Japanese characters count as one, and a link as none."""
    sample = as_text(spread(cells)).fill_null("").str.slice(0, 2000).str.replace_all(r"\S+://\S+|\S+@\S+", "")
    words = sample.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|\p{L}[\S&&\P{Han}]*")
    return float(words.to_numpy().mean())


def _classify(source: Source, cells: pl.Series, is_numeric: bool, *, is_first: bool) -> Column:
    name, dtype = cells.name, cells.dtype
    if cells.null_count() == len(cells):
        return Column(name, Role.EMPTY)
    if dtype.is_temporal():
        return Column(name, Role.DATE)
    if isinstance(dtype, pl.List | pl.Array):
        return Column(name, _role_of_lists(cells))
    if dtype == pl.Boolean:
        return Column(name, Role.CODE)
    if is_numeric and source.readings(name).from_answers:
        levels = source.glance(name).drop_nulls()
        return Column(
            name, Role.CONSTANT if levels.n_unique() == 1 else Role.CODE if (levels <= 1).all() else Role.RATING
        )
    if is_numeric:
        values, strays = source.glance(name).to_numpy(), source.readings(name).strays
        values = values[~np.isnan(values)]
        few_spellings = 0 < len(strays) <= len(values) and cells.gather(strays).n_unique() <= 2
        if len(values) and (len(strays) * 10 <= len(values) or few_spellings):
            return Column(name, _role_of_numbers(cells, values, is_first=is_first))
        if len(values) > len(strays):
            source.notes.add(
                f"Took {name} for text: {len(strays):,} of its cells are not numbers in its usual form. "
                f"{source.describe_cell(strays[0], name)}.",
                "--columns",
            )
    return _classify_text(as_text(cells))


def _role_of_lists(cells: pl.Series) -> Role:
    lists = cells.drop_nulls()
    lists = lists.arr.to_list() if lists.dtype == pl.Array else lists
    is_vector = lists.explode().dtype.is_float() and lists.list.len().n_unique() == 1 and len(lists[0]) > 1
    return Role.VECTOR if is_vector else Role.ITEMS


def _classify_text(cells: pl.Series) -> Column:
    sample = spread(cells.drop_nulls())
    sample = sample.filter(~is_missing(sample))
    if sample.is_empty():
        return Column(cells.name, Role.EMPTY)
    if sample.str.contains(_DATE).sum() >= 0.8 * len(sample):
        return Column(cells.name, Role.DATE)
    distinct = sample.n_unique() == len(sample)
    if distinct and sample.str.contains(r"^\s*[!-~]*\d[!-~]*\s*$").all():
        return Column(cells.name, Role.ID)
    return Column(cells.name, Role.TEXT, count_words(cells))


def _role_of_numbers(cells: pl.Series, values: np.ndarray, *, is_first: bool) -> Role:
    low, high = values.min(), values.max()
    words = name_words(cells.name) or [cells.name]
    if low == high:
        return Role.CONSTANT
    names_a_date = words[-1] in _DATE_WORDS or words[0] in ("date", "datum", "fecha")
    if names_a_date and any(start <= low and high <= end for start, end in _DATE_RANGES):
        return Role.DATE
    is_whole = (values[:100] % 1 == 0).all() and (values % 1 == 0).all()
    role = _role_of_whole_numbers(cells, values, words, is_first) if is_whole else Role.MEASURE
    return Role.MOSTLY_EMPTY if role in (Role.MEASURE, Role.RATING) and len(values) * 2 < len(cells) else role


def _role_of_whole_numbers(cells: pl.Series, values: np.ndarray, words: list[str], is_first: bool) -> Role:
    low, high, count = values.min(), values.max(), len(values)
    levels = pl.Series(values).n_unique()
    last = words[-1]
    if last in _ID_WORDS or (words[0] in _ID_WORDS and levels > _MOST_RATING_LEVELS):
        return Role.ID
    if _RECORD_ID.fullmatch("".join(words)):
        return Role.ID
    if last in _CODE_WORDS or (last in _CATEGORY_WORDS and levels <= 200 and high < 1000):
        return Role.CODE
    if low >= 1800 and high <= 2100 and (_YEAR_WORDS.intersection(words) or (low >= 1930 and high <= 2040)):
        return Role.YEAR
    if (
        (levels == count or low >= 1e15)
        and low >= 0
        and (role := _role_of_distinct_numbers(values, words, is_first=is_first))
    ):
        return role
    if cells.dtype == pl.String and spread(cells).str.contains(r"^\s*0[0-9]{2,}\s*$").any():
        return Role.ID if levels == count else Role.CODE
    if levels <= _MOST_RATING_LEVELS and low >= -3 and high <= 10 and count >= 3 * levels:
        return Role.CODE if levels == 2 and high <= 2 else Role.RATING
    return Role.MEASURE


def _role_of_distinct_numbers(values: np.ndarray, words: list[str], *, is_first: bool) -> Role | None:
    """Whether whole numbers, none repeated, only tell the rows apart. Being sorted is no sign of it."""
    low, high, count, last = values.min(), values.max(), len(values), words[-1]
    if _MEASURE_WORDS.intersection(words) and last not in _KEY_WORDS:
        return None
    if low <= 1 and (count >= 10 or last.isdigit()) and (np.diff(values) == 1).all():
        return Role.ROW_NUMBER
    if (
        last in _KEY_WORDS
        or " ".join(words) in _RECORD_WORDS
        or (last.endswith("id") and not _WORDS_ENDING_IN_ID.search(last))
    ):
        return Role.ID
    # Among so many measurements in so narrow a range, some would be equal.
    crowded = (count >= 20 and count**2 > 30 * (high - low + 1)) or (count >= 10 and high - low + 1 == count)
    same_length = count >= 20 and low >= 1e8 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return Role.ID if (crowded and (is_first or high - low + 1 == count)) or same_length or low >= 1e15 else None
