"""How a loop gets compiled: without the GIL, cached on disk, and never with `parallel=True`.

Numba's own threads kill forked children or abort on concurrent calls, so `Workers` runs the
kernels on plain Python threads instead.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with strict IEEE arithmetic. Certificates rely on these kernels alone."""
    return _compile(function)


def fast_kernel(function: Function) -> Function:
    """Compile with sums free to be reordered and fused, which lets them use SIMD."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def _compile(function: Function, **options: Any) -> Function:
    compiler = {"nogil": True, "error_model": "numpy", **options}
    try:
        return cast(Function, numba.njit(cache=True, **compiler)(function))
    except RuntimeError:  # No folder can hold the cache, as in a read-only install.
        return cast(Function, numba.njit(**compiler)(function))
