"""Whatever goes wrong becomes one message and an exit status, and each warning one line."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from linsep.cli import console
from linsep.cli.console import Status
from linsep.cli.flags import flag_name

# The estimators' messages speak of Python's names. Quoted text is the user's, and is left alone.
_PYTHON_NAME = re.compile(
    r"(?<![\w'\"/-])(?P<name>max_iter|time_limit|l1_ratio|class_weight|multi_class|learning_rate|"
    r"fit_intercept|penalize_intercept|n_threads|random_state|(keep|solver|ridge|mode)(?==))"
    r"(?![\w'\"/]|\.\w)(?:=\"?(?P<value>[\w.+-]*\w)\"?)?"
)
_COMMANDS = {"linsep.separability": "`linsep separable`", "SoftMarginSVM": "--method svm"}


def guarded(command: Callable[..., Status | None]) -> Callable[..., Status]:
    @wraps(command)
    def run(**flags: Any) -> Status:
        try:
            with _plain_warnings():
                status = command(**flags)
            sys.stdout.flush()
        except KeyboardInterrupt:
            console.note("Interrupted.")
            return Status.INTERRUPTED
        except BrokenPipeError:
            _discard_stdout()
            return Status.CLOSED_PIPE
        except Exception as error:
            if sys.flags.dev_mode:
                raise
            return _report(error)
        return status or Status.DONE

    return run


@contextmanager
def about(name: str) -> Iterator[None]:
    """Name the file in an error from code that only saw its rows."""
    try:
        yield
    except ValueError as error:
        error.args = (f"{name}: {error}",)
        raise


def in_flags(message: str) -> str:
    """A message from the library, on one line, with flags and commands for Python's names."""

    def as_flag(match: re.Match[str]) -> str:
        flag = flag_name(match["name"])
        return f"{flag} {match['value']}" if match["value"] else flag

    for name, command in _COMMANDS.items():  # Only as advice, which follows a colon or "or".
        message = re.sub(rf"(?<=[:r] ){re.escape(name)}\b", command, message)
    return _PYTHON_NAME.sub(as_flag, message.replace("\n", " ").replace("be None or ", "be "))


def _report(error: Exception) -> Status:
    try:
        sys.stdout.flush()
    except OSError:
        _discard_stdout()
    if isinstance(error, TimeoutError) and error.errno is None:  # Ours, and not the system's.
        console.note(f"No answer: {in_flags(str(error))}")
        return Status.NO_PROOF
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        hint = " Check the name and the folder." * isinstance(error, FileNotFoundError)
        console.note(f"Error: {place}{error.strerror or error}.{hint}")
    elif isinstance(error, MemoryError):
        console.note("Error: out of memory. Use fewer rows or columns, or a lower --degree.")
    elif isinstance(error, ValueError | ImportError):
        console.note(f"Error: {in_flags(str(error))}")
    else:
        console.note(
            f"Error: a fault in linsep ({type(error).__name__}: {error}). To report it, run the "
            "command again as `python -X dev -m linsep`, which shows where."
        )
        return Status.BUG
    return Status.BAD_INPUT


def _discard_stdout() -> None:
    """Python flushes stdout once more at exit, and would complain that it cannot."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _plain_warnings() -> Iterator[None]:
    said = set()

    def say_once(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            console.warn(in_flags(str(message)))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = say_once
        yield
