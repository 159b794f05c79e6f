"""All that speaks to Numba. `kernels` imports this when the first kernel is called."""

import pickle
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.extending import get_cython_function_address, intrinsic, is_jitted, overload

from linsep.runtime import kernel_cache
from linsep.runtime.cholesky import add_gram, factor_in_place, solve_in_place
from linsep.runtime.kernels import prefetch

# Division by zero gives infinity, and no time is spent compiling an entry from C. Kernels allocate
# nothing, so they need not count references to arrays, which would slow both them and the compiler.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
# LLVM's arguments to prefetch for: a read, kept in every level of cache, of data.
READ_SOON = (0, 3, 1)
# Fortran's letters. The lower triangle of a NumPy array is the upper one to Fortran.
UPPER, PLAIN, TRANSPOSED = np.frombuffer(b"UNT", np.uint8)


def compiled(function: Callable[..., Any], fastmath: Any, loaded: set[str]) -> Callable[..., Any]:
    """Each storage that it is loaded or compiled for is added to `loaded`."""
    dispatcher = numba.njit(nogil=True, fastmath=fastmath, **OPTIONS)(function)
    if is_jitted(dispatcher):  # Under NUMBA_DISABLE_JIT it is plain Python.
        dispatcher._cache = _Cache(function, loaded)  # type: ignore[attr-defined]
    return dispatcher


def declare(function: Callable[..., Any], choose: Callable[..., Any], fastmath: Any) -> None:
    """Let kernels call `function`. `choose` maps its arguments' types to the form to compile."""
    options: Any = {**OPTIONS, "fastmath": fastmath, "forceinline": True}
    overload(function, jit_options=options, strict=False)(choose)


class _Cache(NullCache):
    def __init__(self, function: Callable[..., Any], loaded: set[str]) -> None:
        self._function, self._loaded = function, loaded

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        variant = _variant(sig, target_context.codegen())
        self._loaded |= {variant.storage, kernel_cache.ANY_STORAGE}
        code = kernel_cache.read(self._function, variant)
        return code and CompileResult._rebuild(target_context, *pickle.loads(code))

    def save_overload(self, sig: Any, cres: Any) -> None:
        variant = _variant(sig, cres.codegen)
        kernel_cache.write(self._function, variant, serialize.dumps(cres._reduce()))


def _variant(signature: Any, codegen: Any) -> kernel_cache.Variant:
    first = signature[0]
    while hasattr(first, "fields"):  # A named tuple.
        first = first[0]
    details = repr((numba.__version__, signature, codegen.magic_tuple()))
    return kernel_cache.Variant(str(getattr(first, "dtype", "scalar")), details)


@intrinsic
def _llvm_prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, READ_SOON)])

    return types.void(array, index), generate


def _fortran(library: str, routine: str) -> Any:
    """A routine of SciPy's BLAS or LAPACK. It takes a tuple, and returns its last whole number.

    It is linked by name as a kernel loads. An address in the code would keep it out of the cache.
    """
    symbol = f"linsep_{routine}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.{library}", routine))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = []
        for kind, value in zip(
            signature.args[0], cgutils.unpack_tuple(builder, *arguments), strict=True
        ):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.Integer) and kind != types.uint8:
                whole = context.cast(builder, value, kind, types.int32)
                pointer = last = cgutils.alloca_once_value(builder, whole)
            else:
                pointer = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), pointers)
        return builder.load(last)

    return intrinsic(lambda _, arguments: (types.int32(arguments), generate))


_dsyrk, _dtrsv = _fortran("cython_blas", "dsyrk"), _fortran("cython_blas", "dtrsv")
_dpotrf = _fortran("cython_lapack", "dpotrf")


def _prefetch(array: Any, index: Any) -> None:
    _llvm_prefetch(array, index)  # type: ignore[call-arg]


def _add_gram(block: Any, count: int, sign: float, gram: Any) -> None:
    width = block.shape[1]
    _dsyrk((UPPER, PLAIN, width, count, sign, block, width, 1.0, gram, gram.shape[1]))


def _factor_in_place(matrix: Any, size: int) -> Any:
    return _dpotrf((UPPER, size, matrix, matrix.shape[1], 0)) == 0


def _solve_in_place(factor: Any, size: int, x: Any) -> None:
    _dtrsv((UPPER, TRANSPOSED, PLAIN, size, factor, factor.shape[1], x, 1))
    _dtrsv((UPPER, PLAIN, PLAIN, size, factor, factor.shape[1], x, 1))


declare(prefetch, lambda *_: _prefetch, False)
declare(add_gram, lambda *_: _add_gram, False)
declare(factor_in_place, lambda *_: _factor_in_place, False)
declare(solve_in_place, lambda *_: _solve_in_place, False)
