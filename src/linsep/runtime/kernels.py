"""How a loop gets compiled: without the GIL, cached on disk, and never with `parallel=True`.

Numba's own threads kill forked children or abort on concurrent calls, so `Workers` runs the
kernels on plain Python threads instead.

Numba's cache notices a change only in a kernel's own file. After changing what a kernel calls
from another file, delete the `__pycache__` folders.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

FAST_MATH = {"reassoc", "contract", "nsz"}
# Division by zero gives infinity, and no time is spent compiling an entry from C.
INNER = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile with strict IEEE arithmetic. Certificates rely on these kernels alone."""
    return _compile(function)


def fast_kernel(function: Function) -> Function:
    """Compile with sums free to be reordered and fused, which lets them use SIMD."""
    return _compile(function, fastmath=FAST_MATH)


def inner_kernel(function: Function) -> Function:
    """A fast kernel that only kernels call. With no entry from Python, it compiles sooner."""
    return cast(Function, register_jitable(fastmath=FAST_MATH, **INNER)(function))


def _compile(function: Function, **options: Any) -> Function:
    compiler = {"nogil": True, **INNER, **options}
    try:
        return cast(Function, numba.njit(cache=True, **compiler)(function))
    except RuntimeError:  # No folder can hold the cache, as in a read-only install.
        return cast(Function, numba.njit(**compiler)(function))
