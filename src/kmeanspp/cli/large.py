"""What the command does differently for files that are too large to hold, and on a cluster."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
import polars as pl

from kmeanspp.datasets.scratch import release
from kmeanspp.files.messages import InputError, Notes
from kmeanspp.files.pieces import Pieces
from kmeanspp.files.writing import labelled_cells, write_cells
from kmeanspp.prepare.large import sources
from kmeanspp.prepare.model import Model, Tally

_CHUNK_BYTES = 2**27
_ATTEMPTS = 3


def label_pieces(pieces: Pieces, model: Model, decimal: str | None, output: str | None, notes: Notes) -> Tally:
    """Label the files, and write each piece before the next is read."""
    tally = Tally(np.zeros(model.n_clusters, np.int64), 0)

    def labelled() -> Iterator[pl.DataFrame]:
        nonlocal tally
        for source in sources(pieces, decimal, model.marks, notes):
            labelling = model.label(source)
            tally += labelling.tally(len(tally.sizes))
            if output is not None:
                yield labelled_cells(output, source.table, labelling.labels, labelling.distances, source.used, notes)

    if output is None:
        next(labelled(), None)
    else:
        write_cells(output, labelled())
    return tally


def tally_of(pieces: Pieces, labels: np.ndarray, n_clusters: int, n_rows: int) -> Tally:
    return Tally(np.sum([np.bincount(slab, minlength=n_clusters) for _, slab in pieces.slabs(labels)], axis=0), n_rows)


def fit_on_cluster(estimator: Any, data: Any, weights: np.ndarray | None, address: str) -> None:
    """Send the prepared rows to the workers, who need not see the files, and fit there."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Run pip install 'kmeanspp[dask]'.") from error
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Start one, or correct --scheduler.") from error
    with client:
        for _ in range(_ATTEMPTS):
            if not (threads := sum(client.nthreads().values())):
                raise InputError(f"The scheduler at {address} has no workers. Start some with: dask worker {address}")
            try:
                estimator.fit(_scattered(client, data, threads), sample_weight=weights)
                estimator.labels_ = estimator.labels_.compute()
            except CancelledError:  # A worker was lost with rows that only this process can supply.
                continue
            return
    raise InputError(f"The scheduler at {address} keeps losing workers. Check their logs and their memory.")


def _scattered(client: Any, data: Any, threads: int) -> Any:
    import dask.array as da

    n_rows, width = data.shape
    at_once = max(min(-(-n_rows // threads), _CHUNK_BYTES // (width * data.dtype.itemsize)), 1)
    workers, chunks = sorted(client.nthreads()), []
    for number, first in enumerate(range(0, n_rows, at_once)):
        rows = data[first : first + at_once]
        plain = np.array(rows) if isinstance(rows, np.ndarray) else rows
        [sent] = client.scatter([plain], workers=[workers[number % len(workers)]], hash=False)
        chunks.append(da.from_delayed(sent, rows.shape, meta=np.empty((0, 0), rows.dtype)))
        release(rows)
    return da.concatenate(chunks)
