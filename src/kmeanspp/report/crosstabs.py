"""How the clusters divide the categories that were left out."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from kmeanspp.files.cells import as_text, is_missing
from kmeanspp.prepare.columns import Column, Role
from kmeanspp.report.outcome import Outcome

_MOST_TABLES = 8
_MOST_COLUMNS_TRIED = 100
_MOST_LEVELS_SHOWN = 8


@dataclass(frozen=True)
class CrossTab:
    title: str
    levels: list[str]
    counts: np.ndarray
    """Clusters by levels."""
    strength: float
    """Cramér's V: 0 if the column says nothing about the clusters, and 1 if it settles them."""


def cross_tabulate(outcome: Outcome) -> list[CrossTab]:
    """A table for each category left out, those most tied to the clusters first."""
    roles = (Role.TEXT, Role.CODE, Role.RATING, Role.YEAR, Role.DATE)
    columns = [column for column in outcome.prepared.left_out if column.role in roles][:_MOST_COLUMNS_TRIED]
    tables = [table for column in columns if (table := _cross_tab(outcome, column))]
    return sorted(tables, key=lambda table: -table.strength)[:_MOST_TABLES]


def _cross_tab(outcome: Outcome, column: Column) -> CrossTab | None:
    labelled = outcome.labelling.labels >= 0
    cells, title = as_text(outcome.source.table.cells[column.name]).filter(labelled).rename("cell"), column.name
    if column.role == Role.DATE:
        cells, title = cells.str.extract(r"\b((?:19|20)\d\d)\b"), f"{title}, by year"
    cells = cells.fill_null("")
    spellings = cells.value_counts()
    level = spellings["cell"].str.normalize("NFC").str.strip_chars().set(is_missing(spellings["cell"]), "(missing)")
    spellings = spellings.with_columns(level=level)
    frequent = spellings.group_by("level").agg(pl.col("count").sum()).sort("count", "level", descending=[True, False])
    shown = frequent.head(_MOST_LEVELS_SHOWN)
    if len(frequent) < 2 or len(frequent) * 2 > len(cells) or shown["count"].sum() * 4 < len(cells):
        return None
    levels = shown.sort(pl.col("level").cast(pl.Float64, strict=False), "level", nulls_last=True)["level"].to_list()
    levels.sort(key=lambda level: level == "(missing)")
    code_of_spelling = level.replace_strict(levels, list(range(len(levels))), default=len(levels))
    codes = cells.replace_strict(spellings["cell"], code_of_spelling).to_numpy()
    levels += ["(other)"] * (len(frequent) > len(levels))
    counts = np.zeros((outcome.n_clusters, len(levels)), dtype=np.int64)
    np.add.at(counts, (outcome.labelling.labels[labelled], codes), 1)
    return CrossTab(title, levels, counts, _cramers_v(counts[counts.any(axis=1)]))


def _cramers_v(counts: np.ndarray) -> float:
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    chi_squared = ((counts - expected) ** 2 / expected).sum()
    return float(np.sqrt(chi_squared / counts.sum() / max(1, min(counts.shape) - 1)))
