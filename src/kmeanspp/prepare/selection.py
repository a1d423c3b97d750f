"""Choosing what to cluster in a table, and how to prepare it, saying why at each step."""

import csv
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from kmeanspp.files.cells import first_true
from kmeanspp.files.messages import InputError, Notes, counted, listed
from kmeanspp.files.table import Table
from kmeanspp.prepare.columns import Column, Role, classify, name_words
from kmeanspp.prepare.gathering import gather, item_column, likely_basket_id
from kmeanspp.prepare.measures import Measures, Places, Vectors, read_measures
from kmeanspp.prepare.rows import Preparation, Rows
from kmeanspp.prepare.source import Source
from kmeanspp.prepare.texts import Baskets, Sets, Texts, Weighted

# A text outweighs the measures beside it if it has this many words for each of them.
_WORDS_PER_MEASURE = 4
_PLACEHOLDERS = {sign * (10.0**digits - 1) for sign in (-1, 1) for digits in range(3, 8)} | {-99.0}
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


@dataclass(frozen=True)
class Wishes:
    """What the user has said about the columns."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    weights: str | None = None
    scale: str = "auto"
    metric: str | None = None
    text: str | None = None
    baskets: bool = False
    basket_id: Sequence[str] = ()
    tokenizer: str | None = None
    as_sets: bool | None = None
    """True for a method that needs sets, False for one that needs vectors, and None if no method is named."""


@dataclass(frozen=True)
class Prepared:
    """A table made ready for clustering."""

    preparation: Preparation
    rows: Rows
    metric: str
    """One of euclidean, cosine and jaccard."""
    weights: np.ndarray | None
    """The weights of the usable rows."""
    left_out: list[Column]


def prepare(source: Source, wishes: Wishes) -> Prepared:
    """Pick the columns, learn their preparation and apply it."""
    table = source.table
    columns = {column.name: column for column in classify(source)}
    chosen = named_columns(table, wishes.columns, "--columns")
    if wishes.text is not None:
        chosen = [table.column(wishes.text, "--text")]
    barred = set(named_columns(table, wishes.exclude, "--exclude"))
    weights = None
    if wishes.weights is not None:
        barred.add(name := table.column(wishes.weights, "--weights"))
        weights = read_weights(source, name)
        if not weights.any():
            raise InputError(f"{table.name}, column {name} holds only zeros. Give some rows a positive weight.")
    candidates = [columns[name] for name in chosen or columns if name not in barred]
    if not candidates:
        raise InputError(f"No column of {table.name} is left to cluster. Leave fewer out with --exclude.")
    if sets := _choose_sets(source, candidates, wishes, is_chosen=bool(chosen)):
        preparation, rows, metric = _prepare_sets(source, sets, wishes)
    else:
        used = candidates if chosen or table.matrix is not None else _choose_measures(source, candidates)
        preparation, rows, metric = _prepare_numbers(source, used, weights, wishes)
    if not rows.usable.any():
        raise InputError(
            f"Every row of {table.name} is empty in {listed(preparation.columns)}. Choose other --columns."
        )
    if table.lines is None and preparation.noun != "item" and likely_basket_id(table):
        source.notes.add(f"Clustered each row on its own. {_long_form_hint(table)}")
    in_use = set(preparation.columns)
    left_out = [column for column in columns.values() if column.name not in in_use]
    if not chosen and (passed_over := [column for column in left_out if column.name not in barred]):
        reasons = [f"{column.name} ({column.role})" for column in passed_over]
        source.notes.add(f"Left out {listed(reasons, most=12)}.", "--columns")
    return Prepared(preparation, rows, metric, None if weights is None else weights[rows.usable], left_out)


def gather_baskets(table: Table, wishes: Wishes, notes: Notes) -> tuple[Table, Wishes]:
    """Make a row of the lines that share a `basket_id`, and wishes that take it for a basket."""
    ids = named_columns(table, wishes.basket_id, "--basket-id")
    items = [name for name in named_columns(table, wishes.columns, "--columns") if name not in ids]
    if len(items) > 1:
        raise InputError("With --basket-id, a row holds one item. Give --columns just the column of items.")
    item = items[0] if items else item_column(table, ids)
    baskets = gather(table, ids, item)
    notes.add(
        f"Gathered {counted(table.cells.height, 'line')} by {listed(ids)} into "
        f"{counted(baskets.cells.height, 'basket')}, which count as one row each."
    )
    return baskets, replace(wishes, columns=[item], baskets=True)


def _long_form_hint(table: Table) -> str:
    name = likely_basket_id(table)
    return f"If a basket takes several rows, give --basket-id {shlex.quote(name) if name else 'COLUMN'}."


def named_columns(table: Table, lists: Sequence[str], option: str) -> list[str]:
    """The columns in comma-separated lists. A name that holds a comma stands alone or in quotes."""
    names = [name for text in lists for name in ([text] if table.find(text) else _split_names(text))]
    return list(dict.fromkeys(table.column(name, option) for name in names))


def _split_names(text: str) -> list[str]:
    return [name for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row if name.strip()]


def read_weights(source: Source, name: str) -> np.ndarray:
    weights = source.numbers([name]).to_series()
    if (row := first_true((weights < 0).fill_null(True))) is not None:
        raise InputError(f"{source.describe_cell(row, name)}. Give every row a weight of 0 or more.")
    return weights.cast(pl.Float64).to_numpy()


def _with_roles(columns: Sequence[Column], *roles: Role) -> list[Column]:
    return [column for column in columns if column.role in roles]


def _choose_sets(source: Source, candidates: list[Column], wishes: Wishes, *, is_chosen: bool) -> Sets | None:
    """The text or the baskets to cluster, or None if the table is one of numbers."""
    table = source.table
    if wishes.text is not None:
        return Texts([candidates[0].name], wishes.tokenizer)
    if table.baskets:
        if not wishes.baskets:
            source.notes.add("Took each row for a basket of items.", "--no-baskets")
        baskets = Baskets(table.cells.columns, table.separator)
        if baskets.starts_with_ids(source):
            source.notes.add("Took the number that starts each basket for its id, not for an item.")
            return replace(baskets, numbered=True)
        return baskets
    if wishes.baskets:
        return _choose_baskets(source, candidates, is_chosen=is_chosen)
    measures = _with_roles(candidates, Role.MEASURE, Role.RATING)
    if not wishes.as_sets and (_with_roles(candidates, Role.VECTOR) or _as_places(measures)):
        return None
    wordiest = max(_with_roles(candidates, Role.TEXT), key=lambda column: column.words, default=None)
    if wordiest is not None:
        needed = _WORDS_PER_MEASURE * len(measures) or (
            _WORDS_PER_MEASURE if _with_roles(candidates, Role.CODE) else 1.5
        )
        is_alone = len(candidates) == 1 and wordiest.words > 0
        if is_alone or (not is_chosen and wordiest.words >= (1.5 if wishes.as_sets else needed)):
            if len(candidates) > 1:
                source.notes.add(f"Clustered the text in {wordiest.name}, the wordiest column.", "--text or --columns")
            return Texts([wordiest.name], wishes.tokenizer)
    if wishes.as_sets or (_with_roles(candidates, Role.ITEMS) and not measures):
        return _choose_baskets(source, candidates, is_chosen=is_chosen)
    return None


def _choose_baskets(source: Source, candidates: list[Column], *, is_chosen: bool) -> Baskets:
    flags = [
        column for column in _with_roles(candidates, Role.CODE) if source.glance(column.name).is_in([0.0, 1.0]).all()
    ]
    items = _with_roles(candidates, Role.ITEMS)[:1] or _with_roles(candidates, Role.TEXT)
    if source.table.named and len(flags) > max(1, len(items)):
        source.notes.add(f"Took a row's items to be the columns where it has 1, among {len(flags):,}.", "--columns")
        return Baskets([column.name for column in flags], None, flags=True)
    names = [column.name for column in (candidates if is_chosen or not source.table.named else items)]
    if not names or source.table.matrix is not None:
        raise InputError(
            f"{source.table.name} has no text, items or columns of 0 and 1 to compare as sets. Use --method kmeans."
        )
    source.notes.add(f"Took a row's items from {listed(names)}.", "--columns")
    return Baskets.learn(source, names)


def _prepare_sets(source: Source, sets: Sets, wishes: Wishes) -> tuple[Preparation, Rows, str]:
    if wishes.scale != "auto":
        raise InputError(
            "--scale is for columns of numbers, not for texts or baskets. Leave it out, or give --columns."
        )
    rows = sets.encode(source, sets.columns)
    is_one_column_of_many = isinstance(sets, Baskets) and len(sets.columns) == 1 < source.table.cells.width
    if is_one_column_of_many and rows.data.counts.nnz == len(rows.data) > 0 and source.table.lines is None:
        raise InputError(
            f"Each row of {source.table.name} has just one item in {sets.columns[0]}. {_long_form_hint(source.table)}"
        )
    if wishes.as_sets or (wishes.as_sets is None and wishes.metric is None):
        source.notes.add(f"Compared rows by the {sets.noun}s they share (Jaccard).", "--method kmeans")
        return sets, rows, "jaccard"
    if wishes.metric == "euclidean":
        raise InputError("Texts and baskets are compared by cosine or Jaccard. Leave out --metric euclidean.")
    source.notes.add(f"Weighted the {sets.noun}s by TF-IDF and compared rows by cosine.", "--method jaccard")
    weighted = Weighted.learn(sets, rows.data)
    return weighted, weighted.encode_rows(source, rows), "cosine"


def _choose_measures(source: Source, candidates: list[Column]) -> list[Column]:
    if vectors := _with_roles(candidates, Role.VECTOR):
        return vectors[:1]
    measures, ratings = _with_roles(candidates, Role.MEASURE), _with_roles(candidates, Role.RATING)
    on_one_scale = max(Counter(source.glance(column.name).max() for column in ratings).values(), default=0)
    if len(ratings) >= max(3, len(measures)) or on_one_scale >= 5 or (ratings and not measures):
        source.notes.add(f"Kept {counted(len(ratings), 'column')} of small whole numbers as ratings.", "--exclude")
        return _with_roles(candidates, Role.MEASURE, Role.RATING)
    if measures:
        return measures
    if len(flags := [c for c in _with_roles(candidates, Role.CODE) if source.glance(c.name).n_unique() <= 3]) > 1:
        source.notes.add(f"Kept {counted(len(flags), 'column')} of two values, as there is no other.", "--columns")
        return flags
    found = listed([f"{column.name} ({column.role})" for column in candidates], most=6)
    hint = f" {_long_form_hint(source.table)}" if likely_basket_id(source.table) else ""
    raise InputError(
        f"{source.table.name} has no measures or text to cluster, only {found}. "
        f"Name columns with --columns or --text, or use --baskets.{hint}"
    )


def _as_places(columns: Sequence[Column]) -> list[str]:
    """The names of a latitude and a longitude, if those are all the columns."""
    if len(columns) != 2:
        return []
    found = [[c.name for c in columns if words.intersection(name_words(c.name))] for words in (_LATITUDE, _LONGITUDE)]
    return [*found[0], *found[1]] if all(len(names) == 1 for names in found) and found[0] != found[1] else []


def _prepare_numbers(
    source: Source, used: list[Column], weights: np.ndarray | None, wishes: Wishes
) -> tuple[Preparation, Rows, str]:
    names, notes, metric = [column.name for column in used], source.notes, wishes.metric or "euclidean"
    if wishes.tokenizer:
        raise InputError("--tokenizer is for texts, but the columns hold numbers. Name a text column with --text.")
    if used[0].role == Role.VECTOR and len(used) == 1 and wishes.scale != "standard":
        vectors = Vectors(names, len(source.table.cells[names[0]].drop_nulls()[0]))
        notes.add(f"Used the {vectors.width:,} numbers in each cell of {names[0]} as they are.", "--columns")
        return vectors, vectors.encode(source, names), metric
    if wishes.scale == "auto" and wishes.metric is None and (coordinates := _as_places(used)):
        notes.add(f"Clustered {listed(coordinates)} on the sphere, with distances in kilometres.", "--scale")
        places = Places(coordinates)
        return places, places.encode(source, coordinates), "cosine"
    notes.add(f"Used {counted(len(names), 'column')}: {listed(names, most=20)}.", "--columns or --exclude")
    if wishes.scale == "auto" and (source.table.matrix is not None or metric == "cosine"):
        notes.add("Used the numbers as they are.", "--scale standard")
        wishes = replace(wishes, scale="none")
    values = read_measures(source, names)
    if empty := [column.name for column in values if not column.count()]:
        raise InputError(f"{source.table.name}, column {empty[0]} has no numbers. Leave it out.")
    _note_placeholders(source, values)
    measures = Measures.learn(values, weights, logs=wishes.scale == "auto", standardise=wishes.scale != "none")
    if measures.logged:
        notes.add(f"Took logs of {listed(measures.logged, most=20)}, to tame long tails.", "--scale standard")
    if wishes.scale == "auto":
        notes.add("Standardised the columns, so that each counts equally.", "--scale none")
    return measures, measures.encode_values(source, values), metric


def _note_placeholders(source: Source, values: pl.DataFrame) -> None:
    """Point out a value such as -999 that stands far from the rest. Only the user knows whether it is a gap."""
    for column in values:
        for extreme in sorted(_PLACEHOLDERS.intersection([column.min(), column.max()])):
            is_placeholder = column == extreme
            rest = column.filter(~is_placeholder)
            if (rest.abs() * 5 < abs(extreme)).all() or (extreme < 0 and (rest >= 0).all()):
                cell = source.describe_cell(first_true(is_placeholder) or 0, column.name)
                source.notes.add(
                    f"{cell}, far from the rest. If that stands for a gap, clear such cells and run again."
                )
