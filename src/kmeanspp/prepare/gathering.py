"""Baskets in long form, with one item a line and an id that ties a basket's lines together."""

from dataclasses import replace

import numpy as np
import polars as pl

from kmeanspp.files.cells import as_text, first_true
from kmeanspp.files.messages import InputError, listed
from kmeanspp.files.numbers import may_hold_numbers
from kmeanspp.files.table import Origin, Table
from kmeanspp.prepare.columns import name_words

_BASKET_WORDS = {"order", "invoice", "transaction", "basket", "receipt", "cart"}
_ID_WORDS = {"id", "no", "nr", "number", "#"}


def likely_basket_id(table: Table) -> str | None:
    """A column named like an order's id, if its values repeat."""
    for name in table.cells.columns:
        words = name_words(name)
        # Alone, "order" is as often a rank or a group of species.
        is_named_so = len(rest := set(words) - _ID_WORDS) == 1 and rest <= _BASKET_WORDS and words != ["order"]
        if is_named_so and table.cells[name].n_unique() < 0.9 * table.cells.height:
            return name
    return None


def item_column(table: Table, ids: list[str]) -> str:
    """The only column that differs between a basket's lines, or else the only such column of words."""
    varying = _varying(table, ids, _first_lines(table, ids))
    found = varying if len(varying) == 1 else [name for name in varying if not may_hold_numbers(table.cells[name])]
    if not varying:
        raise InputError(f"No two different rows of {table.name} share a {listed(ids)}. Give another --basket-id.")
    if len(found) != 1:
        raise InputError(f"The items of {table.name} could be in {listed(found or varying)}. Name one with --columns.")
    return found[0]


def gather(table: Table, ids: list[str], item: str) -> Table:
    """One row for each basket, with the list of its items and the columns that its lines have in common."""
    first_lines = _first_lines(table, ids)
    firsts, basket = np.unique(first_lines, return_inverse=True)
    lists = pl.DataFrame({"basket": basket, "item": as_text(table.cells[item])})
    lists = lists.group_by("basket", maintain_order=True).agg(pl.col("item").drop_nulls())
    cells = table.cells[firsts].drop(_varying(table, ids, first_lines)).with_columns(lists["item"].rename(item))
    origins, start = [], 0
    for origin in table.origins:
        stop = start + len(origin.row_numbers)
        origins.append(Origin(origin.name, origin.row_numbers[firsts[(start <= firsts) & (firsts < stop)] - start]))
        start = stop
    return replace(table, cells=cells, origins=origins, matrix=None, lines=(table, basket))


def _first_lines(table: Table, ids: list[str]) -> np.ndarray:
    """For each line, the first line of its basket."""
    keys = pl.DataFrame([as_text(table.cells[name]).str.strip_chars().fill_null("") for name in ids])
    for key in keys:
        if (row := first_true(key == "")) is not None:
            raise InputError(f"{table.place(row)}, column {key.name} is empty. Give every item its basket's id.")
    rows = pl.DataFrame({"key": keys.to_struct()}).with_row_index()
    return rows.select(pl.col("index").min().over("key")).to_series().to_numpy()


def _varying(table: Table, ids: list[str], first_lines: np.ndarray) -> list[str]:
    """The columns, other than the ids, that differ within some basket."""
    return [column.name for column in table.cells.drop(ids) if not column.equals(column.gather(first_lines))]
