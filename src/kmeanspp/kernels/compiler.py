"""How every kernel is compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without reference counts, kernels cannot allocate, but compile sooner and pass arrays for free.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _sources_digest() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


class _KernelFiles(IndexDataCacheFile):
    def save(self, key: Any, data: Any) -> None:
        # Numba numbers its files in order of arrival, so two processes can give one number to different code.
        name = self._data_name(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8]))
        self._save_data(name, data)
        self._save_index({**self._load_index(), key: name})


class _KernelCache(FunctionCache):
    """Numba's disk cache, made stale by a change to any kernel source and not only the kernel's own file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _KernelFiles(self._cache_path, self._impl.filename_base, _sources_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that its compiler needs, a third of a second. Loading needs only the runtime.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs only compile time.
            super().save_overload(signature, data)


def _entry_point(function: Function, **options: Any) -> Function:
    compiled = njit(nogil=True, **{**_OPTIONS, **options})(function)
    with suppress(RuntimeError):  # No writable cache folder: each process compiles for itself.
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and allocates nothing."""
    return _entry_point(function)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that Python calls and that creates arrays."""
    return _entry_point(function, _nrt=True)


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def dispatched(declaration: Function) -> Function:
    """Make a kernel's call run the same-named method of its first argument, a named tuple."""

    def choose(*arguments: Any) -> Any:
        return getattr(arguments[0].instance_class, declaration.__name__)

    overload(declaration, jit_options={"forceinline": True, **_OPTIONS}, strict=False)(choose)
    return declaration
