"""Loops that Numba compiles on first use: without the GIL, cached on disk, never `parallel=True`.

Numba's own threads kill forked children or abort on concurrent calls, so `Workers` runs the
kernels on plain Python threads instead. Numba itself is imported only when a kernel is called.
"""

import sys
import threading
from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from typing import Any, TypeVar

from linsep.runtime import kernel_cache
from linsep.runtime.kernel_cache import ANY_STORAGE

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums be reordered and fused, so that they use SIMD.
FAST_MATH = {"reassoc", "contract", "nsz"}
# About how long it takes to import Numba, to load a cached kernel, and to compile one.
IMPORT_SECONDS, LOAD_SECONDS, COMPILE_SECONDS = 0.2, 0.01, 2.0
# The largest takes this long. It is bought as soon as the others are, since that is paid once, and
# what is lost without it is lost in every process.
LONGEST_COMPILE_SECONDS = 10.0
# Doubles in a line of the processor's cache.
CACHE_LINE = 8

# Functions that only kernels call, each with its compiled forms, which Numba has yet to be told of.
_undeclared: list[tuple[Callable[..., Any], Callable[..., Any], Any]] = []
_declaring = threading.Lock()


class Kernel:
    """Calling it runs the compiled form. `interpreted` is the function as it was written.

    It is compiled anew for each storage of the rows, which the type of its first array tells apart.
    """

    def __init__(self, function: Callable[..., Any], fastmath: Any = False) -> None:
        update_wrapper(self, function)
        self.interpreted, self._fastmath = function, fastmath
        self._loaded: set[str] = set()
        self._is_stored = cache(partial(kernel_cache.holds, function))
        self._seconds_without = 0.0

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)

    def is_compiled(self, storage: str = ANY_STORAGE) -> bool:
        return storage in self._loaded or self._is_stored(storage)

    def pays_off(self, seconds_without: float, storage: str = ANY_STORAGE) -> bool:
        """Whether to call this kernel, if doing without it would take this long.

        A process does without until that has cost it about as much as the wait for the kernel
        would (the ski rental rule).
        """
        if storage in self._loaded:
            return True
        self._seconds_without += seconds_without
        wait = LOAD_SECONDS if self._is_stored(storage) else COMPILE_SECONDS
        return self._seconds_without > wait + IMPORT_SECONDS * ("numba" not in sys.modules)

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        from linsep.runtime import compiler

        with _declaring:
            while _undeclared:
                compiler.declare(*_undeclared.pop())
        return compiler.compiled(self.interpreted, self._fastmath, self._loaded)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile with strict IEEE arithmetic."""
    return Kernel(function)


def fast_kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function, FAST_MATH)


def inner_kernel(function: Function) -> Function:
    """A function that kernels can call too. With no entry from Python, it compiles sooner."""
    _undeclared.append((function, lambda *_: function, FAST_MATH))
    return function


def compiled_form(
    function: Callable[..., Any], first_argument: type, fastmath: Any = False
) -> Callable[[Function], Function]:
    """What kernels run for `function`, when its first argument is an array or this named tuple."""

    def declare(form: Function) -> Function:
        def choose(first: Any, *_: Any) -> Function | None:
            is_array = hasattr(first, "ndim")
            kind = "ndarray" if is_array else first.instance_class.__name__
            return form if kind == first_argument.__name__ else None

        _undeclared.append((function, choose, fastmath))
        return form

    return declare


def prefetch(array: Any, index: Any) -> None:
    """In a kernel, a hint that an entry will be read soon. It never faults, even past the end."""
