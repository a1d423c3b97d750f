"""How every kernel is compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core import compiler
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Function = TypeVar("Function", bound=Callable[..., Any])

# Without reference counts, kernels cannot allocate, but compile sooner and pass arrays for free.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}
# Sums of 64 bytes that a loop keeps at once: enough to hide the latency of adding, and few enough to stay in registers.
# Numba caches code by the same features.
SUMS_AT_ONCE = 8 if "+avx512bw" in cpu_target.target_context.codegen().magic_tuple()[2] else 4


@cache
def _sources_digest() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


class _KernelFiles(IndexDataCacheFile):
    """Files outlive an upgrade, and a crash can leave one cut short. Either way the kernel is compiled again."""

    def __init__(self, folder: str, name: str) -> None:
        super().__init__(folder, name, _sources_digest())
        # Numba checks this before it unpickles an index, which may name classes that are gone.
        self._version: Any = self._version, _sources_digest()

    def _load_index(self) -> Any:
        with suppress(EOFError, UnpicklingError):
            return super()._load_index()
        return {}

    def _load_data(self, name: str) -> Any:
        with suppress(EOFError, UnpicklingError):
            return super()._load_data(name)
        return None

    def save(self, key: Any, data: Any) -> None:
        # Numba numbers its files in order of arrival, so two processes can give one number to different code.
        name = self._data_name(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8]))
        self._save_data(name, data)
        self._save_index({**self._load_index(), key: name})


class _KernelCache(FunctionCache):
    """Numba's disk cache, made stale by a change to any kernel source and not only the kernel's own file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _KernelFiles(self._cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that its compiler needs, a third of a second. Loading needs only the runtime.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs only compile time.
            super().save_overload(signature, data)


class _Library(JITCodeLibrary):
    """A kernel's code. Numba would optimise it three times, for the sake of reference counts, and once is enough."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Fragment(_Library):
    """Code that only kernels call. They optimise it and make its machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def _entry_point(function: Function, **options: Any) -> Function:
    compiled = njit(nogil=True, **{**_OPTIONS, **options})(function)
    with suppress(RuntimeError):  # No writable cache folder: each process compiles for itself.
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and allocates nothing."""
    return _entry_point(function, pipeline_class=_Compiler)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that Python calls and that creates arrays."""
    return _entry_point(function, _nrt=True)


@cache
def _fragment(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    flags, context = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = flags.forceinline = True
    flags.nrt, flags.error_model = False, "numpy"
    library = _Fragment(context.codegen(), function.__qualname__)
    return compiler.compile_extra(cpu_target.typing_context, context, function, arguments, None, flags, {}, library)


def specialised(declaration: Function, choose: Callable[..., Callable[..., Any]]) -> Function:
    """Make a kernel's call to `declaration` run, inline, the function that `choose` picks from the arguments' types."""

    class Template(AbstractTemplate):
        key = declaration

        def generic(self, arguments: Any, keywords: Any) -> Any:
            arguments = tuple(map(types.unliteral, arguments))
            return _fragment(choose(*arguments), arguments).signature

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = _fragment(choose(*signature.args), signature.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, values)

    infer_global(declaration, types.Function(Template))
    lower_builtin(declaration, types.VarArg(types.Any))(lower)
    return declaration


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it. They must pass it all its arguments, by position."""
    return specialised(function, lambda *_: function)


def dispatched(declaration: Function) -> Function:
    """Make a kernel's call run the same-named method of its first argument, a named tuple."""
    return specialised(declaration, lambda first, *_: getattr(first.instance_class, declaration.__name__))
