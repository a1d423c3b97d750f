"""Importing scikit-learn and Numba in half the usual time."""

import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

# scikit-learn imports these at once, though its estimator conventions use none. They take longer than a small fit.
_SELDOM_NEEDED = ("scipy.stats", "scipy.special", "pandas")


class _Deferred(ModuleType):
    """Stands for a module, which is imported if anything in it is used."""

    def __getattr__(self, attribute: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), attribute)


def import_libraries(n_jobs: int | None) -> None:
    if n_jobs is not None and "polars" not in sys.modules:  # It reads this once, on import.
        os.environ["POLARS_MAX_THREADS"] = str(n_jobs)
    # Deeper in the call stack, Numba's import can straddle two of CPython's stack chunks and take twice as long.
    importlib.import_module("numba")
    names = [name for name in _SELDOM_NEEDED if name not in sys.modules and importlib.util.find_spec(name)]
    sys.modules.update({name: _Deferred(name) for name in names})
    try:
        importlib.import_module("sklearn.base")
    finally:
        for name in names:
            if isinstance(sys.modules.get(name), _Deferred):
                del sys.modules[name]
