"""Compiled kernels on disk. Nothing here can fail: a file that cannot be used costs a compile.

Numba's own cache notices a change only in a kernel's own file, crashes on a damaged file, and does
not read a folder that it cannot write to. Here each file starts with a digest of every source that
a kernel can depend on, and one of its own content.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

PACKAGE = Path(__file__).parents[1]
# The layers that hold kernels, or constants that are compiled into them.
KERNEL_LAYERS = ("runtime", "data", "certificates", "solvers")
DIGEST_BYTES = hashlib.sha256().digest_size
ANY_STORAGE = "*"


class Variant(NamedTuple):
    """What tells apart a function's compilations."""

    storage: str  # The type of its first array, which is known before Numba is imported.
    details: str  # All the arguments' types, the processor, and Numba's version.


def read(function: Callable[..., Any], variant: Variant) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / _file_name(function, variant)).read_bytes()
            code = stored[2 * DIGEST_BYTES :]
            if stored[: 2 * DIGEST_BYTES] == _header(code):
                return code
    return None


def write(function: Callable[..., Any], variant: Variant, code: bytes) -> None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as drafts:
                draft = Path(drafts, "kernel")
                draft.write_bytes(_header(code) + code)
                draft.replace(folder / _file_name(function, variant))
            return


def holds(function: Callable[..., Any], storage: str) -> bool:
    """Whether the present source of this function has been compiled for this storage."""
    for folder in _folders():
        with suppress(OSError):
            for path in folder.glob(f"{_stem(function)}.{storage}.*"):
                with path.open("rb") as file:
                    if file.read(DIGEST_BYTES) == _sources_digest():
                        return True
    return False


def _folders() -> Iterator[Path]:
    """`NUMBA_CACHE_DIR` if it is set. Otherwise the package's own folder, and then the user's."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "linsep")
        return
    yield PACKAGE / "__pycache__" / "kernels"
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if user_cache.is_absolute():  # It is not for a user with no home.
        yield user_cache / "linsep"


def _stem(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}.{sys.implementation.cache_tag}"


def _file_name(function: Callable[..., Any], variant: Variant) -> str:
    details = hashlib.sha256(variant.details.encode()).hexdigest()[:16]
    return f"{_stem(function)}.{variant.storage}.{details}.nbc"


def _header(code: bytes) -> bytes:
    return _sources_digest() + hashlib.sha256(code).digest()


@cache
def _sources_digest() -> bytes:
    sources = sorted(path for layer in KERNEL_LAYERS for path in (PACKAGE / layer).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()
