"""Matrices in .npy and Parquet files."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kmeanspp.arrays import Array
from kmeanspp.datasets.scratch import release, spool

_PARQUET = (".parquet", ".parq", ".pq")


def open_matrix(path: str | os.PathLike[str], memory_limit: int) -> tuple[Array, list[str] | None]:
    """A file's rows, as a memory map unless they are few, and the names of its columns."""
    path = Path(path)
    if path.is_dir():
        return _read_parquet(path, parquet_files(path), memory_limit)
    with path.open("rb") as stream:
        magic = stream.read(6)
    if magic.startswith(b"PAR1"):
        return _read_parquet(path, [path], memory_limit)
    if magic != b"\x93NUMPY":
        raise ValueError(f"{path} is neither a .npy nor a Parquet file. For other tables, use the kmeanspp command.")
    try:
        return np.load(path, mmap_mode="r"), None
    except ValueError as error:
        raise ValueError(f"{path} is cut short, or does not hold plain numbers: {error}") from error


def parquet_files(folder: Path) -> list[Path]:
    """In the order in which they were written, so part.2 comes before part.10."""
    files = [
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in _PARQUET
        and file.is_file()
        and not any(name.startswith((".", "_")) for name in file.relative_to(folder).parts)
    ]
    if not files:
        raise ValueError(f"The folder {folder} holds no Parquet files.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def in_row_order(X: Array, dtype: Any, memory_limit: int) -> Array:
    """A copy on disk that has each row in one piece, and a number type that kernels read."""
    at_once = max(memory_limit // 16 // (8 * X.shape[1]), 256)

    def batches() -> Iterator[Array]:
        for first in range(0, len(X), at_once):
            yield X[first : first + at_once]
            release(X)

    return spool(batches(), dtype, X.shape[1])


def _read_parquet(path: Path, files: list[Path], memory_limit: int) -> tuple[Array, list[str] | None]:
    """Decoding takes longer than a pass does, so it is done once."""
    import polars as pl

    try:
        scans = [_scan(file) for file in files]
        schemas = [scan.collect_schema() for scan in scans]
        names = schemas[0].names()
        for file, schema in zip(files, schemas, strict=True):
            if set(schema) != set(names):
                raise ValueError(f"{file} does not have the same columns as {files[0]}.")
        lengths = [scan.select(pl.len()).collect().item() for scan in scans]
        if not sum(lengths) or not names:
            raise ValueError(f"{path} holds no rows.")
        nested = len(names) == 1 and isinstance(schemas[0][names[0]], pl.List | pl.Array)
        kinds = {(name, kind.inner if nested else kind) for schema in schemas for name, kind in schema.items()}
        if wrong := sorted({name for name, kind in kinds if not (kind.is_numeric() or kind == pl.Boolean)}):
            raise ValueError(
                f"{path} has columns that are not numbers: {wrong}. The kmeanspp command can prepare them."
            )
        single = all(kind == pl.Float32 for _, kind in kinds)
        dtype, kind = (np.dtype(np.float32), pl.Float32) if single else (np.dtype(np.float64), pl.Float64)
        width = len(pl.concat(scans, how="vertical_relaxed").head(1).collect().item()) if nested else len(names)
        numbers = pl.col(names).cast(pl.Array(kind, width) if nested else kind)
        at_once = max(memory_limit // 16 // (dtype.itemsize * width), 4096)
        frames = (
            scan.slice(first, at_once).select(numbers).collect()
            for scan, length in zip(scans, lengths, strict=True)
            for first in range(0, length, at_once)
        )
        batches = (frame.to_series().to_numpy() if nested else frame.to_numpy(order="c") for frame in frames)
        fits = sum(lengths) * width * dtype.itemsize <= memory_limit
        return np.concatenate(list(batches)) if fits else spool(batches, dtype, width), None if nested else names
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{path} cannot be read as a Parquet table of numbers: {error}") from error


def _scan(file: Path) -> Any:
    """Without the columns in which pandas stored its index."""
    import polars as pl

    index = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("index_columns", [])
    return pl.scan_parquet(file, glob=False).drop([name for name in index if isinstance(name, str)], strict=False)
