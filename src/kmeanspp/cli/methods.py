"""From the options to an estimator: which one, with how many clusters, starting where."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

import kmeanspp
from kmeanspp.files.cells import as_text
from kmeanspp.files.messages import InputError, Notes, counted, listed, quoted
from kmeanspp.files.sources import display_name, read_bytes, to_utf8
from kmeanspp.prepare.columns import Role
from kmeanspp.prepare.measures import Measures
from kmeanspp.prepare.selection import Prepared, named_columns
from kmeanspp.prepare.source import Source

_ESTIMATORS = {
    "kmeans": "KMeans",
    "minibatch": "MiniBatchKMeans",
    "bisecting": "BisectingKMeans",
    "canopy": "CanopyKMeans",
    "jaccard": "JaccardKMeans",
}
_SPLITS = {"cost": "biggest_inertia", "size": "largest_cluster"}


@dataclass(frozen=True)
class Method:
    """What the user has said about the algorithm. None leaves the estimator's default."""

    method: str | None = None
    k: str | None = None
    seeds: str | None = None
    seed: int = 0
    init: str | None = None
    n_init: int | None = None
    n_local_trials: int | None = None
    max_iter: int | None = None
    tol: float | None = None
    refine: bool | None = None
    batch_size: int | None = None
    max_inertia: float | None = None
    split: str | None = None
    t1: float | None = None
    t2: float | None = None
    min_size: int | None = None
    canopy_columns: Sequence[str] = ()
    canopy_only: bool = False
    center: str | None = None
    n_jobs: int | None = None
    checkpoint: str | None = None
    device: str | None = None
    scheduler: str | None = None
    memory_limit: str | None = None

    @property
    def n_clusters(self) -> int | None:
        return None if self.k in (None, "auto") else int(self.k or 0)

    @property
    def needs_a_choice_of_k(self) -> bool:
        return self.method != "canopy" and (self.n_clusters, self.seeds, self.max_inertia) == (None, None, None)


def build_estimator(method: Method, source: Source, prepared: Prepared, n_rows: int) -> Any:
    """The estimator for `n_rows` usable rows, with every option applied except a k that has yet to be chosen."""
    name = method.method or ("jaccard" if prepared.metric == "jaccard" else "kmeans")
    if method.canopy_only and name != "canopy":
        raise InputError("--canopy-only needs --method canopy.")
    estimator = getattr(kmeanspp, "Canopy" if method.canopy_only else _ESTIMATORS[name])()
    accepted = estimator.get_params()
    options: dict[str, tuple[str, Any]] = {
        "-k": ("n_clusters", method.n_clusters),
        "--init": ("init", {"parallel": "k-means||", "auto": None}.get(method.init or "auto", method.init)),
        "--n-init": ("n_init", method.n_init),
        "--local-trials": ("n_local_trials", method.n_local_trials),
        "--max-iter": ("max_iter", method.max_iter),
        "--tol": ("tol", method.tol),
        "--refine": ("refine", method.refine),
        "--batch-size": ("batch_size", method.batch_size),
        "--max-inertia": ("max_inertia", method.max_inertia),
        "--split": ("bisecting_strategy", _SPLITS.get(method.split or "")),
        "--t1": ("t1", method.t1),
        "--t2": ("t2", method.t2),
        "--min-size": ("min_size", method.min_size),
        "--canopy-columns": ("columns", _canopy_columns(method, source, prepared)),
        "--center": ("center", method.center),
        "--jobs": ("n_jobs", method.n_jobs),
        "--checkpoint": ("checkpoint", method.checkpoint),
        "--device": ("device", None if method.device == "cpu" else method.device),
    }
    if method.scheduler is not None and ("memory_limit" not in accepted or options["--device"][1]):
        raise InputError("--scheduler is for --method kmeans or minibatch, on the CPU. Leave it out, or change those.")
    params: dict[str, Any] = {"random_state": method.seed}
    for option, (param, value) in options.items():
        if value is not None and param not in accepted:
            raise InputError(f"{option} does not apply to --method {name}. Leave it out, or change the method.")
        if value is not None:
            params[param] = value
    if name != "jaccard":
        params["metric"] = prepared.metric
    if method.max_inertia is not None:
        params["n_clusters"] = method.n_clusters
    if method.seeds is not None:
        if name in ("bisecting", "canopy") or method.init:
            other = "--init" if method.init else f"--method {name}"
            raise InputError(f"--seeds gives the start, which {other} would choose. Leave one of them out.")
        params |= _start_from_seeds(method, method.seeds, source, prepared)
    if (params.get("n_clusters") or 0) > n_rows:
        raise InputError(
            f"-k {method.k} is more than the {counted(n_rows, 'usable row')} of {source.table.name}. Give a smaller -k."
        )
    return estimator.set_params(**params)


def _canopy_columns(method: Method, source: Source, prepared: Prepared) -> list[int] | None:
    names, used = named_columns(source.table, method.canopy_columns, "--canopy-columns"), prepared.preparation.columns
    if names and not (isinstance(prepared.preparation, Measures) and set(names) <= set(used)):
        raise InputError(f"--canopy-columns must be among the measures in use: {listed(used)}.")
    return [used.index(name) for name in names] or None


def _start_from_seeds(method: Method, path: str, source: Source, prepared: Prepared) -> dict[str, Any]:
    name = display_name(path)
    text = to_utf8(read_bytes(path), name, None, Notes()).decode()
    ids = [piece for cell in re.split(r"[,;\t\r\n]", text) if (piece := cell.strip(" \"'[]"))]
    column, rows = _find_rows(ids, name, source, prepared)
    if len(set(rows)) < len(rows):
        raise InputError(f"{name} lists an id twice. List each once.")
    if method.n_clusters not in (None, len(rows)):
        raise InputError(f"-k is {method.k}, but {name} lists {counted(len(rows), 'id')}. Leave -k out.")
    usable = prepared.rows.usable
    if empty := [row for row in rows if not usable[row]]:
        raise InputError(f"{source.table.place(empty[0])} is too empty to start a cluster. Take it out of {name}.")
    source.notes.add(f"Started from the {counted(len(rows), 'row')} whose {column} is in {name}.", "--seeds")
    positions = (np.cumsum(usable) - 1)[rows]
    start = positions if prepared.metric == "jaccard" else prepared.rows.data[positions]
    return {"n_clusters": len(rows), "init": start.toarray() if sparse.issparse(start) else start}


def _find_rows(ids: list[str], name: str, source: Source, prepared: Prepared) -> tuple[str, list[int]]:
    """The left-out column that holds the ids, and the first row of each."""
    columns = sorted(prepared.left_out, key=lambda column: column.role not in (Role.ID, Role.ROW_NUMBER))
    if ids and source.table.find(ids[0]) in [column.name for column in columns]:
        columns, ids = [column for column in columns if column.name == source.table.find(ids[0])], ids[1:]
    if not ids:
        raise InputError(f"{name} lists no ids. Put one on each line.")
    searched = {column.name: as_text(source.table.cells[column.name]).str.strip_chars() for column in columns}
    if not columns or columns[0].role not in (Role.ID, Role.ROW_NUMBER):
        searched["position"] = pl.int_range(1, source.table.cells.height + 1, eager=True).cast(pl.String)
    found: dict[str, dict[str, int]] = {}
    for column, cells in searched.items():
        rows = cells.is_in(ids).arg_true().reverse()
        found[column] = dict(zip(cells.gather(rows), rows, strict=True))
    best = max(found, key=lambda column: len(found[column]))
    if lacking := [seed for seed in ids if seed not in found[best]]:
        raise InputError(f"{name} lists {quoted(lacking[0])}, which is no {best} in {source.table.name}. Correct it.")
    return best, [found[best][seed] for seed in ids]
