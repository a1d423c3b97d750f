"""Temporary files, and memory maps whose pages are handed back after use.

The files have no names, so the system removes them however the process ends.
"""

import math
import mmap
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

import numpy as np

from kmeanspp.arrays import Array, round_up

_LINE, _HUGE_PAGE = 64, 1 << 21


class Spool:
    """A temporary file to which rows are added. Its map outlives the `with` block."""

    def __init__(self, dtype: Any, width: int) -> None:
        self._dtype, self._width, self._stream = dtype, width, tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, rows: Array) -> None:
        try:
            self._stream.write(np.ascontiguousarray(rows, self._dtype).data)
            self._stream.flush()
        except OSError as error:
            raise _no_room(error.strerror) from error

    def mapped(self) -> Array:
        if not self._stream.tell():
            return np.empty((0, self._width), self._dtype)
        return np.memmap(self._stream, self._dtype, "r").reshape(-1, self._width)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # A failed write has been reported, and would only fail again.
            self._stream.close()


def spool(batches: Iterable[Array], dtype: Any, width: int) -> Array:
    """Write rows to a temporary file, and map it."""
    with Spool(dtype, width) as rows:
        for batch in batches:
            rows.add(batch)
        return rows.mapped()


def temporary_array(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros in a temporary file."""
    if math.prod(shape) * np.dtype(dtype).itemsize > free_space():  # Filling the disk through a map kills the process.
        raise _no_room("No space left on device")
    with tempfile.TemporaryFile() as stream:
        array = np.memmap(stream, dtype, "w+", shape=shape)
    with suppress(AttributeError, OSError):  # Where the system has huge pages for files, they spare most faults.
        array.base.madvise(mmap.MADV_HUGEPAGE)  # type: ignore[union-attr]
    return array


def free_space() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


def _no_room(reason: str | None) -> OSError:
    return OSError(f"Cannot write a temporary file in {tempfile.gettempdir()}: {reason}. Set TMPDIR to another folder.")


def mapped_file(array: Any) -> Any:
    """The `numpy.memmap` that an array is a view of, if any."""
    while isinstance(array, np.ndarray) and not isinstance(array.base, mmap.mmap):
        array = array.base
    return array if isinstance(array, np.memmap) else None


def release(array: Any) -> None:
    """Take the pages under a view of a memory map out of this process. The system caches them while it has room."""
    whole = mapped_file(array)
    # A copy-on-write map holds changes that exist nowhere else.
    if whole is None or whole.mode == "c" or not hasattr(mmap, "MADV_DONTNEED"):
        return
    origin = whole.ctypes.data - whole.offset % mmap.ALLOCATIONGRANULARITY
    start, stop = (address - origin for address in np.lib.array_utils.byte_bounds(array))
    start = max(start // _HUGE_PAGE - 1, 0) * _HUGE_PAGE  # The system maps a page's neighbours with it.
    whole.base.madvise(mmap.MADV_DONTNEED, start, stop - start + _HUGE_PAGE)


class Allowance:
    """Where one block keeps its private memory: in memory up to `in_memory` bytes, and beyond that in `slab`."""

    def __init__(self, in_memory: int, slab: Array) -> None:
        self._in_memory, self._slab = in_memory, slab
        self._taken: dict[int, int] = {}  # Where each live array starts and stops in the slab.
        self._untouched = 0  # From here on, the slab still holds the file's own zeros.

    def zeros(self, shape: int | tuple[int, ...], dtype: Any = np.float64) -> Array:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        start = self._room_for(size) if size > self._in_memory else None
        if start is None:
            array = np.zeros(shape, dtype)
            self._in_memory -= size
            weakref.finalize(array, self._give_back, size)
            return array
        self._slab[start : min(start + size, self._untouched)] = 0
        self._taken[start], self._untouched = round_up(start + size, _LINE), max(self._untouched, start + size)
        # Built on a buffer, so that every view of the array keeps this very object alive.
        array = np.frombuffer(self._slab[start : start + size].data, dtype)
        weakref.finalize(array, self._taken.pop, start)
        return array.reshape(shape)

    def _room_for(self, size: int) -> int | None:
        free = 0
        for start, stop in [*sorted(self._taken.items()), (len(self._slab), 0)]:
            if start - free >= size > 0:
                return free
            free = stop
        return None

    def _give_back(self, size: int) -> None:
        self._in_memory += size
