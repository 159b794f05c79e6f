"""Where a command's product goes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

STANDARD_STREAM = "-"


def check_output(output: str | None, *inputs: str | None) -> None:
    """Before any work: the output has a folder to go in, and is none of the inputs."""
    if output is None:
        return
    if output == STANDARD_STREAM:
        raise ValueError("-o needs the name of a file. For text on standard output, leave -o out.")
    path = Path(output).expanduser()
    if path.is_dir():
        raise ValueError(f"-o {output} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise ValueError(f"-o {output}: the folder {path.parent} does not exist. Create it first.")
    if path.is_file() and any(name and _is_same_file(path, name) for name in inputs):
        raise ValueError(f"-o {output} would overwrite this command's input. Name another file.")
    if any(name and _is_same_file(path.parent, name) for name in inputs):
        raise ValueError(f"-o {output} would become part of the folder's data. Name another place.")


@contextmanager
def writing(output: str | None) -> Iterator[BinaryIO]:
    """A file that is replaced only once it is whole, or standard output."""
    from linsep.store.atomic import atomic_file

    if output is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
    else:
        with atomic_file(output) as file:
            yield file


def _is_same_file(output: Path, name: str) -> bool:
    try:
        found = os.fstat(0) if name == STANDARD_STREAM else Path(name).expanduser().stat()
    except OSError:  # Reading it will say what is wrong.
        return False
    return os.path.samestat(output.stat(), found)
