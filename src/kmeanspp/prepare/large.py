"""Preparing files that are too large to hold: learn from a sample, then convert every row once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import polars as pl

from kmeanspp.datasets.scratch import Spool
from kmeanspp.files.messages import Notes
from kmeanspp.files.pieces import Pieces
from kmeanspp.files.reading import join_tables, matrix_table
from kmeanspp.files.table import Origin, Table
from kmeanspp.prepare.selection import Prepared, read_weights
from kmeanspp.prepare.source import Source

_SAMPLE_CELLS, _LEAST_SAMPLE, _MOST_SAMPLE = 3_000_000, 10_000, 200_000


@dataclass(frozen=True)
class Converted:
    """The usable rows of all the files, prepared, in a memory map."""

    data: np.ndarray
    weights: np.ndarray | None
    n_rows: int
    """Usable or not."""


def draw_sample(pieces: Pieces, name: str, seed: int) -> Table:
    """Rows drawn evenly from all the files, in their order."""
    random, matrix = np.random.default_rng(seed), pieces.matrix
    if matrix is not None:
        size = min(_sample_size(matrix.shape[1]), len(matrix))
        chosen = np.sort(random.choice(len(matrix), size, replace=False))
        rows = [
            slab[chosen[slice(*np.searchsorted(chosen, [first, first + len(slab)]))] - first]
            for first, slab in pieces.slabs(matrix)
        ]
        return replace(matrix_table(np.concatenate(rows), name), origins=[Origin(name, chosen + 1)])
    # Each row draws a ticket, and the lowest win. The bar falls as rows arrive, so few others are ever held.
    held: list[tuple[Table, np.ndarray]] = []
    bar = 1.0
    for piece in pieces:
        size = _sample_size(piece.cells.width if piece.cells.width > 1 else _width_of_vectors(piece))
        held.append(_below(piece, random.random(piece.cells.height), bar))
        if sum(len(tickets) for _, tickets in held) > 1.5 * size:
            held, bar = _lowest(held, size)
    sample = join_tables([table for table, _ in _lowest(held, size)[0]], Notes())
    by_file = groupby(sample.origins, lambda origin: origin.name)
    origins = [Origin(file, np.concatenate([origin.row_numbers for origin in run])) for file, run in by_file]
    return replace(sample, cells=sample.cells.rechunk(), origins=origins)


def _sample_size(width: int) -> int:
    return min(max(_SAMPLE_CELLS // width, _LEAST_SAMPLE), _MOST_SAMPLE)


def _width_of_vectors(piece: Table) -> int:
    return int(piece.cells.estimated_size()) // (8 * piece.cells.height) + 1


def _lowest(held: list[tuple[Table, np.ndarray]], size: int) -> tuple[list[tuple[Table, np.ndarray]], float]:
    tickets = np.concatenate([tickets for _, tickets in held])
    bar = float(np.partition(tickets, size)[size]) if len(tickets) > size else 1.0
    return [kept for entry in held if len((kept := _below(*entry, bar))[1])], bar


def _below(table: Table, tickets: np.ndarray, bar: float) -> tuple[Table, np.ndarray]:
    keep, origin = tickets < bar, table.origins[0]
    # Filtered strings would keep all of the piece's text alive.
    cells = pl.read_ipc(table.cells.filter(keep).write_ipc(None).getvalue())
    matrix = None if table.matrix is None else table.matrix[keep]
    origins = [Origin(origin.name, origin.row_numbers[keep])]
    return replace(table, cells=cells, origins=origins, matrix=matrix), tickets[keep]


def sources(pieces: Pieces, decimal: str | None, marks: dict[str, str], notes: Notes) -> Iterator[Source]:
    """Each piece, to be read as numbers. What is noted about it joins `notes` once the next is asked for."""
    for piece in pieces:
        source = Source(piece, Notes(), decimal, marks)
        yield source
        notes.merge(source.notes)


def convert(pieces: Pieces, sample: Source, prepared: Prepared, decimal: str | None, weights: str | None) -> Converted:
    """Apply what was learnt from the sample to every row. Notes on the whole replace those on the sample."""
    preparation, matrix = prepared.preparation, pieces.matrix
    as_it_is = matrix is not None and prepared.rows.data is sample.table.matrix
    if as_it_is and matrix is not None and all(np.isfinite(slab).all() for _, slab in pieces.slabs(matrix)):
        return Converted(matrix, None, len(matrix))
    again = Source(sample.table, Notes(), decimal)
    preparation.encode(again, preparation.columns)
    sample.notes.entries[:] = [note for note in sample.notes.entries if note not in again.notes.entries]
    n_rows, (_, width), single = 0, prepared.rows.data.shape, prepared.rows.data.dtype == np.float32
    with Spool(np.float32 if single else np.float64, width) as rows, Spool(np.float64, 1) as row_weights:
        for source in sources(pieces, decimal, sample.marks, sample.notes):
            encoded = preparation.encode(source, preparation.columns)
            rows.add(encoded.data)
            if weights is not None:
                row_weights.add(read_weights(source, source.table.column(weights, "--weights"))[encoded.usable])
            n_rows += source.table.cells.height
        return Converted(rows.mapped(), None if weights is None else row_weights.mapped()[:, 0], n_rows)
