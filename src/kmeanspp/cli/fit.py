"""kmeanspp fit: read, prepare, cluster, write."""

import shlex
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kmeanspp.atomic import atomic_write
from kmeanspp.cli import terminal
from kmeanspp.cli.choosing import compare_k, note_choice
from kmeanspp.cli.large import fit_on_cluster, label_pieces, tally_of
from kmeanspp.cli.methods import Method, build_estimator
from kmeanspp.files.messages import InputError, Notes, listed
from kmeanspp.files.pieces import Pieces, is_large
from kmeanspp.files.reading import read_tables, with_folders_listed
from kmeanspp.files.sources import STANDARD_STREAM
from kmeanspp.files.table import ReadOptions
from kmeanspp.files.writing import check_format, check_outputs, check_room, labelled_cells, write_cells
from kmeanspp.prepare.large import Converted, convert, draw_sample
from kmeanspp.prepare.model import Model
from kmeanspp.prepare.selection import Prepared, Wishes, gather_baskets, named_columns, prepare
from kmeanspp.prepare.source import Source
from kmeanspp.report.outcome import Outcome
from kmeanspp.report.profiles import Profiles, profile
from kmeanspp.sizes import parse_size

if TYPE_CHECKING:
    from kmeanspp.algorithms.choosing import KChoice

_ROWS_WORTH_A_BAR = 20_000


@dataclass(frozen=True)
class FitRequest:
    files: Sequence[str]
    output: str | None
    report: str | None
    model: str | None
    as_json: bool
    reading: ReadOptions
    wishes: Wishes
    method: Method
    arguments: Sequence[str]
    """As typed, for the report to repeat."""

    @property
    def outputs(self) -> list[str]:
        return [path for path in (self.output, self.report, self.model) if path is not None]


def run_fit(request: FitRequest) -> None:
    request = replace(request, files=with_folders_listed(request.files))
    _check(request)
    notes, reading, limit = Notes(), _reading(request), parse_size(request.method.memory_limit)
    pieces = Pieces(request.files, reading, limit, notes) if is_large(request.files, limit) else None
    with terminal.working("Reading"):
        source, prepared = _read(request, pieces, notes)
        if pieces is None:
            rows = Converted(prepared.rows.data, prepared.weights, source.table.cells.height)
        else:
            rows = convert(pieces, source, prepared, reading.decimal, request.wishes.weights)
            check_room(request.output or "", rows.n_rows, source.table.cells.width)
    outcome, choice = _cluster(request, source, prepared, rows, pieces)
    profiles = profile(outcome) if request.report or not request.as_json else None
    _write(request, outcome, profiles, choice, pieces)
    terminal.print_notes(notes)
    if request.as_json:
        terminal.print_json(outcome.model, outcome.tally, inertia=outcome.inertia)
    elif profiles is not None and request.output != STANDARD_STREAM:
        terminal.print_summary(outcome, profiles)
    terminal.print_remark(_closing_remark(request))


def _check(request: FitRequest) -> None:
    if STANDARD_STREAM in (request.report, request.model) or (request.output == STANDARD_STREAM and request.as_json):
        raise InputError("Standard output takes either -o - or --json. Give other outputs the names of files.")
    if request.method.method == "jaccard" and request.wishes.metric:
        raise InputError("--metric does not apply to --method jaccard. Leave it out, or use --method kmeans.")
    if request.report is not None and Path(request.report).suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"The report is a web page, so name it {Path(request.report).with_suffix('.html')}.")
    check_outputs(
        [*request.outputs, *filter(None, [request.method.checkpoint])],
        [*request.files, *filter(None, [request.method.seeds])],
    )
    if request.output is not None:
        check_format(request.output)


def _reading(request: FitRequest) -> ReadOptions:
    """A file whose columns the user names is a table, whatever it looks like."""
    wishes = request.wishes
    names_columns = wishes.text or wishes.columns or wishes.exclude or wishes.weights or wishes.basket_id
    return replace(request.reading, baskets=False) if names_columns else request.reading


def _read(request: FitRequest, pieces: Pieces | None, notes: Notes) -> tuple[Source, Prepared]:
    """The files or, if they come in pieces, a sample of them."""
    method = request.method
    if pieces is None:
        table = read_tables(request.files, _reading(request), notes)
    elif request.wishes.basket_id:
        raise _too_large(request, "--basket-id")
    elif method.method not in (None, "kmeans", "minibatch") or method.seeds is not None:
        raise _too_large(request, "--seeds" if method.seeds else f"--method {method.method}")
    else:
        table = draw_sample(pieces, request.files[0], method.seed)
        notes.add(
            f"Read {table.name} in pieces. Clusters, sizes and labels cover every row. Scaling, k and descriptions "
            f"come from a random sample of {table.cells.height:,}.",
            "--memory-limit",
        )
    if request.output is not None:
        check_format(request.output, table)
    wishes = request.wishes
    if wishes.basket_id:
        table, wishes = gather_baskets(table, wishes, notes)
    source = Source(table, notes, request.reading.decimal)
    as_sets = None if method.method is None else method.method == "jaccard"
    prepared = prepare(source, replace(wishes, as_sets=as_sets))
    if pieces is not None and prepared.rows.items is not None:
        raise _too_large(request, "Clustering texts or baskets")
    return source, prepared


def _too_large(request: FitRequest, what: str) -> InputError:
    return InputError(
        f"{what} needs all of {listed(request.files, 3)} in memory, which is above the limit. "
        "Raise --memory-limit, or use --method kmeans or minibatch on columns of numbers."
    )


def _cluster(
    request: FitRequest, source: Source, prepared: Prepared, everything: Converted, pieces: Pieces | None
) -> tuple[Outcome, "KChoice | None"]:
    """The outcome, and the comparison of k if one was needed."""
    method, rows, choice = request.method, prepared.rows, None
    n_usable = int(rows.usable.sum()) if pieces is None else len(everything.data)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        with terminal.working("Choosing k" if method.needs_a_choice_of_k else "Starting"):
            estimator = build_estimator(method, source, prepared, n_usable)
            if method.needs_a_choice_of_k:
                choice = compare_k(method, prepared)
                estimator.set_params(n_clusters=note_choice(choice, prepared, source.notes))
        warnings.simplefilter("always", UserWarning)
        estimator.set_params(progress=sys.stderr.isatty() and everything.n_rows >= _ROWS_WORTH_A_BAR)
        if pieces is not None and method.device in (None, "cpu"):
            # Rows that fit the estimator's limit take twice their size, and reading has left memory in use.
            estimator.set_params(memory_limit=parse_size(method.memory_limit) // 2 + 1)
        if method.scheduler is None:
            estimator.fit(everything.data, sample_weight=everything.weights)
        else:
            fit_on_cluster(estimator, everything.data, everything.weights, method.scheduler)
        estimator.set_params(progress=False)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        source.notes.add(message)
    model = _model(request, source, prepared, estimator)
    if method.method == "canopy":
        canopy = getattr(estimator, "canopy_", estimator)
        source.notes.add(
            f"Canopy found k = {model.n_clusters}, with thresholds {canopy.t1_:.4g} and {canopy.t2_:.4g}.",
            "--t1 and --t2",
        )
    # Canopy's own labels date from while its centres still moved, and a saved model could not repeat them.
    labelling = model.labelling(source, rows, None if method.canopy_only or pieces else estimator.labels_)
    whole = None if pieces is None else tally_of(pieces, estimator.labels_, model.n_clusters, everything.n_rows)
    return Outcome(source, prepared, model, labelling, method.seed, whole), choice


def _model(request: FitRequest, source: Source, prepared: Prepared, estimator: Any) -> Model:
    table = source.table.as_read
    preparation, ids = prepared.preparation, named_columns(table, request.wishes.basket_id, "--basket-id")
    from_baskets = preparation.noun == "item" and not table.named and preparation.columns == table.cells.columns
    reading = {Path(path).name: given for path in request.files if (given := request.reading.given())}
    return Model(preparation, estimator, table.cells.columns, dict(source.marks), from_baskets, reading, ids)


def _write(
    request: FitRequest, outcome: Outcome, profiles: Profiles | None, choice: "KChoice | None", pieces: Pieces | None
) -> None:
    source, labelling, estimator, output = outcome.source, outcome.labelling, outcome.model.estimator, request.output
    if output is not None:
        with terminal.working("Writing", visible=output != STANDARD_STREAM):
            # Naming the new columns is noted here, once. For large files, these cells are only the sample's.
            cells = labelled_cells(
                output, source.table, labelling.labels, labelling.distances, source.used, source.notes
            )
            if pieces is None:
                write_cells(output, [cells])
            else:
                label_pieces(pieces, outcome.model, request.reading.decimal, output, Notes())
    # Where this fit ran is no part of the model, nor of the report's refits.
    estimator.set_params(**dict.fromkeys({"checkpoint", "device", "memory_limit"} & estimator.get_params().keys()))
    if request.model is not None:
        outcome.model.save(request.model)
    if request.report is not None and profiles is not None:
        with terminal.working("Drawing the report"), warnings.catch_warnings(action="ignore"):
            from kmeanspp.report.page import render_page

            choice = choice or compare_k(request.method, outcome.prepared, outcome.n_clusters)
            page = render_page(outcome, profiles, choice, shlex.join(["kmeanspp", *request.arguments]))
            with atomic_write(request.report) as stream:
                stream.write(page.encode())


def _closing_remark(request: FitRequest) -> str:
    written = [path for path in request.outputs if path != STANDARD_STREAM]
    remarks = [f"Wrote {listed(written, length=500)}."] if written else []
    offers = {"-o clusters.csv to save the labels": request.output, "--report report.html for a report": request.report}
    if unused := [offer for offer, given in offers.items() if given is None and not request.as_json]:
        remarks.append(f"Add {', and '.join(unused)}.")
    return " ".join(remarks)
