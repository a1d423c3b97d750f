"""What the command prints: results on standard output, and notes and progress on standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from kmeanspp.files.messages import Notes, counted, printable, shortened
from kmeanspp.prepare.model import Model, Tally
from kmeanspp.report.outcome import Outcome
from kmeanspp.report.profiles import Medians, Profiles, format_number, format_share

_WIDEST = 400
_MOST_CLUSTERS = 50
_MOST_MEASURES, _MOST_CLUSTERS_ACROSS = 20, 10


def _console(stream: TextIO) -> Console:
    """A console that takes nothing in the text for markup. Only a terminal has a width to wrap at."""
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else _WIDEST)


def _plain(text: str, stream: TextIO, style: str = "") -> Text:
    encoding = stream.encoding or "utf-8"
    return Text(printable(text).encode(encoding, "replace").decode(encoding), style)


@contextmanager
def working(activity: str, *, visible: bool = True) -> Iterator[None]:
    """Show a moving bar on a terminal while the block runs."""
    if not visible or not sys.stderr.isatty():
        yield
        return
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = (activity, BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=_console(sys.stderr), transient=True, redirect_stdout=False) as progress:
        progress.add_task(activity, total=None)
        yield


def print_notes(notes: Notes) -> None:
    console = _console(sys.stderr)
    for note in dict.fromkeys(notes.entries):
        option = Text(f" (change with {note.option})" if note.option else "", "dim")
        console.print(Text.assemble("- ", _plain(note.text, sys.stderr), option), soft_wrap=True)


def print_remark(text: str) -> None:
    if text:
        _console(sys.stderr).print(_plain(text, sys.stderr), soft_wrap=True)


def print_json(model: Model, tally: Tally, **more: float) -> None:
    centers = model.centers()
    result = {
        "n_clusters": len(centers),
        **more,
        "rows": tally.n_rows,
        "unlabelled": tally.n_rows - tally.n_labelled,
        "columns": model.preparation.columns,
        "sizes": tally.sizes.tolist(),
        "centers": centers,
    }
    print(json.dumps(result))


def print_summary(outcome: Outcome, profiles: Profiles) -> None:
    console, sizes = _console(sys.stdout), outcome.tally.sizes
    n_rows, n_labelled = outcome.tally.n_rows, outcome.tally.n_labelled
    rest = f", and {n_rows - n_labelled:,} unlabelled" if n_labelled < n_rows else ""
    console.print(f"\n{counted(len(sizes), 'cluster')} of {counted(n_labelled, 'row')}{rest}\n", style="bold")
    table = _table(*(Column(title, justify="right") for title in ("Cluster", "Rows", "Share")), Column("Description"))
    for cluster in sorted(np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]):
        share = format_share(sizes[cluster] / max(n_labelled, 1))
        table.add_row(str(cluster), f"{sizes[cluster]:,}", share, _plain(profiles.names[cluster], sys.stdout))
    _print_table(console, table)
    if len(sizes) > _MOST_CLUSTERS:
        console.print(f"These are the {_MOST_CLUSTERS} largest. --json lists them all.")
    if profiles.medians and len(profiles.medians.columns) <= _MOST_MEASURES and len(sizes) <= _MOST_CLUSTERS_ACROSS:
        medians = _table_of_medians(profiles.medians)
        if console.measure(medians, options=console.options.update_width(_WIDEST)).maximum <= console.width:
            _print_table(console, medians)


def _table_of_medians(medians: Medians) -> Table:
    titles = [*map(str, range(len(medians.by_cluster))), "All"]
    table = _table(Column("Median"), *(Column(title, justify="right") for title in titles))
    for name, values, overall in zip(medians.columns, medians.by_cluster.T, medians.overall, strict=True):
        table.add_row(
            *(_plain(text, sys.stdout) for text in (shortened(name), *map(format_number, (*values, overall))))
        )
    return table


def _table(*columns: Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def _print_table(console: Console, table: Table) -> None:
    console.print(table)
    console.line()
