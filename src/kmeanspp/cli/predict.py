"""kmeanspp predict: label rows with a saved model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kmeanspp.cli import terminal
from kmeanspp.cli.large import label_pieces
from kmeanspp.estimators.saving import load
from kmeanspp.files.messages import InputError, Note, Notes, counted, listed
from kmeanspp.files.pieces import Pieces, is_large
from kmeanspp.files.reading import read_tables, with_folders_listed
from kmeanspp.files.sources import STANDARD_STREAM
from kmeanspp.files.table import ReadOptions, numbered_names
from kmeanspp.files.writing import check_format, check_outputs, labelled_cells, write_cells
from kmeanspp.prepare.measures import Measures
from kmeanspp.prepare.model import Model
from kmeanspp.prepare.source import Source
from kmeanspp.sizes import parse_size


def run_predict(
    path: str,
    files: Sequence[str],
    output: str | None,
    as_json: bool,
    reading: ReadOptions,
    n_jobs: int | None,
    memory_limit: str | None,
    device: str | None,
) -> None:
    files, limit = with_folders_listed(files), parse_size(memory_limit)
    if output == STANDARD_STREAM and as_json:
        raise InputError("Standard output takes either -o - or --json. Give -o the name of a file.")
    if output is None and not as_json:
        output = STANDARD_STREAM
    if output is not None:
        check_outputs([output], [path, *files])
        check_format(output)
    notes = Notes()
    with terminal.working("Labelling", visible=output != STANDARD_STREAM):
        model = _as_model(load(path), path)
        model.estimator.set_params(n_jobs=n_jobs)
        if "device" in model.estimator.get_params():
            model.estimator.set_params(device=device)
        elif device not in (None, "cpu"):
            raise InputError("--device is for models from --method kmeans or minibatch. Leave it out.")
        reading = _reading(model, files, reading, notes)
        if not (model.from_baskets or model.basket_id) and is_large(files, limit):
            tally = label_pieces(Pieces(files, reading, limit, notes), model, reading.decimal, output, notes)
        else:
            source = Source(model.gathered(read_tables(files, reading, notes)), notes, reading.decimal, model.marks)
            labelling = model.label(source)
            tally = labelling.tally(model.n_clusters)
            if output is not None:
                cells = labelled_cells(output, source.table, labelling.labels, labelling.distances, source.used, notes)
                write_cells(output, [cells])
    # The columns were settled by the fit, and predict has no --exclude.
    terminal.print_notes(Notes([Note(note.text) if note.option == "--exclude" else note for note in notes.entries]))
    if as_json:
        terminal.print_json(model, tally)
    elif output != STANDARD_STREAM:
        labelled = counted(tally.n_labelled, "basket" if model.basket_id else "row")
        terminal.print_remark(f"Wrote {output}, with {labelled} labelled out of {tally.n_rows:,}.")


def _reading(model: Model, files: Sequence[str], reading: ReadOptions, notes: Notes) -> ReadOptions:
    """A training file is read as it was for the fit, unless the user now says otherwise."""
    earlier = {}
    if all(Path(path).name in model.reading for path in files):
        earlier = model.reading[Path(files[0]).name]
        notes.add(f"Read {listed(files)} with the reading options of the fit.")
    return ReadOptions(**{**earlier, **reading.given(), "baskets": model.from_baskets})


def _as_model(saved: Any, path: str) -> Model:
    """An estimator that was saved from Python takes columns as they are."""
    if isinstance(saved, Model):
        return saved
    if not hasattr(saved, "labels_") and not hasattr(saved, "cluster_centers_"):
        raise InputError(f"{path} holds an estimator that is not fitted. Fit it, and save it again.")
    if type(saved).__name__ == "JaccardKMeans":
        raise InputError(f"{path} does not say which column to read. Make it with kmeanspp fit --model.")
    width = saved.n_features_in_
    # The rows will come as a matrix, and the preparation takes over the matching of names.
    columns = list(vars(saved).pop("feature_names_in_", numbered_names(width)))
    preparation = Measures(columns, np.full(width, np.nan), np.zeros(width), np.zeros(width), np.ones(width))
    return Model(preparation, saved, columns, {})
