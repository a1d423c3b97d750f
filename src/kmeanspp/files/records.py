"""Reading JSON and JSON Lines."""

import json
import math
import re
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import polars as pl

from kmeanspp.files.limits import check_shape
from kmeanspp.files.messages import InputError, Notes, quoted
from kmeanspp.files.table import Table, numbered_names, usable_names

_RECORDS_IN_CACHE = 256
_FILLED = re.compile(r"\S")


def read_records(data: bytes, name: str, notes: Notes) -> Table:
    """Read UTF-8 JSON: objects one to a line or in an array, an array of arrays or values, or an object of columns."""
    try:
        return _tabulate(_parse(data.decode(), name), name, notes)
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply. Save it as a flat list of records.") from error
    except UnicodeError as error:
        raise InputError(f"{name} holds half of a character, such as \\ud83d alone. Remove it.") from error


def _parse(text: str, name: str) -> Any:
    # Polars rounds an id to a float if another record has a fraction there, and refuses the NaN that Python writes.
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise _not_json(name, error.lineno, error) from error
        if "\n" in text[: error.pos].strip():
            return _parse_indented(text, name)
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    filled = list(filter(str.strip, lines))
    with suppress(json.JSONDecodeError):  # as one array, the lines take half the time and share their keys
        if len(values := json.loads(f"[{','.join(filled)}]")) == len(filled):
            return values
    for number, line in enumerate(lines, 1):
        try:
            json.loads(line.strip() or "0")
        except json.JSONDecodeError as error:
            raise _not_json(name, number, error) from error
    raise InputError(f"{name} is not valid JSON. Save it as an array or as JSON Lines.")


def _parse_indented(text: str, name: str) -> list[Any]:
    """Values one after another that each take several lines, as jq writes them."""
    decode, values, end = json.JSONDecoder().raw_decode, [], 0
    while start := _FILLED.search(text, end):
        try:
            value, end = decode(text, start.start())
        except json.JSONDecodeError as error:
            raise _not_json(name, error.lineno, error) from error
        values.append(value)
    if not all(isinstance(value, dict) for value in values):
        raise InputError(f"{name} holds several JSON documents. Give each its own file.")
    return values


def _not_json(name: str, line: int, error: json.JSONDecodeError) -> InputError:
    found = error.doc[error.pos :][:20].strip()
    where = f"at {quoted(found)}" if found else "at the end"
    return InputError(
        f"{name}, line {line} is not valid JSON: {error.msg.lower()} {where}. Correct or remove the line."
    )


def _tabulate(content: Any, name: str, notes: Notes) -> Table:
    if isinstance(content, dict):
        content = _records_in(content, name, notes)
    if not isinstance(content, list):
        raise InputError(f"{name} holds one value, not a list of records. Save it as an array or as JSON Lines.")
    if (
        len(content) > 1
        and all(isinstance(row, list) for row in content)
        and _is_words(content[0])
        and not _is_words(content[1])
    ):
        header = usable_names(content[0], name, notes)
        content = [
            dict(zip(header + numbered_names(len(row))[len(header) :], row, strict=False)) for row in content[1:]
        ]
    named = all(isinstance(record, dict) for record in content)
    if not named:
        content = [_as_record(value) for value in content]
    records = [_flattened(record) for record in content]
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    check_shape(name, len(records), len(keys))
    names = usable_names(keys, name, notes)
    return Table.of(pl.DataFrame(list(map(_column, names, _by_key(records, keys)))), name, named=named)


def _by_key(records: list[dict[str, Any]], keys: list[str]) -> list[list[Any]]:
    columns: list[list[Any]] = [[] for _ in keys]
    for first in range(0, len(records), _RECORDS_IN_CACHE):
        some = records[first : first + _RECORDS_IN_CACHE]
        for column, key in zip(columns, keys, strict=True):
            column.extend(map(dict.get, some, repeat(key)))
    return columns


def _records_in(content: dict[str, Any], name: str, notes: Notes) -> list[Any]:
    """The rows of an object: its columns, its one list of records, or itself."""
    values = list(content.values())
    titles, rows = content.get("columns"), content.get("data")  # pandas' "split"
    if isinstance(titles, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        return _with_index([dict(zip(map(str, titles), row, strict=False)) for row in rows], content.get("index"))
    if values and all(isinstance(value, dict) for value in values):
        if _are_columns(values):
            labels = {label: None for column in values for label in column}
            records = [{key: column.get(label) for key, column in content.items()} for label in labels]
            return _with_index(records, list(labels))
        notes.add(
            f"Took each of the {len(content):,} keys of {name} for a row, starting with {quoted(next(iter(content)))}."
        )
        return [{"key": key, **record} for key, record in content.items()]
    lists = {key: value for key, value in content.items() if isinstance(value, list) and value}
    if len(lists) == len(content) > 1 and len(set(map(len, values))) == 1 and not isinstance(values[0][0], dict):
        return [dict(zip(content, row, strict=True)) for row in zip(*values, strict=True)]
    if not lists:
        return [content] if content else []
    key = max(lists, key=lambda key: len(lists[key]))
    if len(content) > 1 and not isinstance(lists[key][0], dict | list):
        return [content]
    notes.add(f"Read the records under {quoted(key)} in {name}.")
    return lists[key]


def _are_columns(objects: list[dict[str, Any]]) -> bool:
    """Whether each object is a column with its cells by row label, as pandas writes by default, and not a record."""
    if all(key.isdigit() for key in objects[0]):
        return True
    # A column keeps to one type. Records do too if all their fields are numbers, but then all to the same one.
    kinds = [set(map(type, cells.values())) - {type(None)} for cells in objects]
    return len(objects) < len(objects[0]) and all(len(kind) < 2 for kind in kinds) and len(set().union(*kinds)) > 1


def _with_index(records: list[dict[str, Any]], labels: Any) -> list[dict[str, Any]]:
    """The records after pandas' row labels, unless those only count from 0. As in its CSV, that column has no name."""
    if not isinstance(labels, list) or len(labels) != len(records):
        return records
    if all(str(label) == str(at) for at, label in enumerate(labels)):
        return records
    return [{"": label, **record} for label, record in zip(labels, records, strict=True)]


def _is_words(items: list[Any]) -> bool:
    return all(isinstance(item, str) for item in items)


def _as_record(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list) and not _is_words(value):
        return dict(zip(numbered_names(len(value)), value, strict=True))
    return {"column_1": value}


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """The record with {"user": {"age": 3}} as {"user.age": 3}."""
    if dict not in map(type, record.values()):
        return record
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": item for inner, item in _flattened(value).items()})
        else:
            flat[key] = value
    return flat


def _column(name: str, values: list[Any]) -> pl.Series:
    """A column of the values' own type if one type holds them all exactly, and of text if not."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list}:
        items = {type(item) for value in values for item in value or ()}
        if items <= {str} or items <= {int, float}:
            return pl.Series(name, values, pl.List(pl.Float64 if items - {str} else pl.String), strict=False)
    largest = max((abs(value) for value in values if type(value) is int), default=0) if int in kinds else 0
    if kinds in ({bool}, {str}) or (kinds == {int} and largest < 2**63):
        return pl.Series(name, values)
    if float in kinds and kinds <= {int, float} and largest < 2**53:
        return pl.Series(name, values, pl.Float64, strict=False)
    return pl.Series(name, [_as_string(value) for value in values], pl.String)


def _as_string(value: Any) -> str | None:
    if isinstance(value, float) and math.isnan(value):
        return None
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
