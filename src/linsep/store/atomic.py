"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` when the block ends. After an error, nothing has changed.

    A link is followed, and an existing file keeps its permissions.
    """
    named = Path(path).expanduser()
    if named.exists() and not named.is_file():  # A pipe or a device must not be replaced.
        with named.open("wb") as stream:
            yield stream
        return
    target = named.resolve()
    draft = target.with_name(f".linsep-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if draft.exists():
            draft.unlink()
