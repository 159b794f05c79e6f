"""A hint, for use inside kernels, that an array's entry will be read soon."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Doubles in a line of the cache, and how many of a coming row's are worth asking for.
CACHE_LINE = 8
AHEAD_ENTRIES = 128
# LLVM's arguments for: a read, kept in every level of cache, of data.
_READ_SOON = (0, 3, 1)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, _READ_SOON)])

    return types.void(array, index), generate


# prefetch(array, index) never faults, even past the array's end.
prefetch: Any = intrinsic(_prefetch)
