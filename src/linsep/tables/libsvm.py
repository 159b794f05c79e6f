"""The LIBSVM (svmlight) format: a line for each row, `label index:value index:value ...`."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from linsep.runtime.arrays import Floats, Ints
from linsep.tables.labels import EXACT_WHOLE
from linsep.tables.source import Source, as_utf8, read_source
from linsep.tables.words import quoted

# A model holds a weight for each column, used or not: 512 MiB at this width.
MOST_FEATURES = 2**26
# Tokens take several times the memory of their text, so this much is parsed at a time.
BLOCK_BYTES = 1 << 22
SNIFFED_BYTES = 1 << 16

_EXTENSIONS = (".libsvm", ".svm", ".svmlight")
_ROW_WITH_PAIR = re.compile(
    rb"[ \t]*([-+.\deE]+[ \t]+)?(qid:\d+[ \t]+)?\d+:[-+.\deE]+([ \t]+\d+:|[ \t]*$)"
)
_LONE_LABEL = re.compile(rb"[ \t]*([-+.\deE]+([ \t]+qid:\d+)?)?[ \t]*$")


@dataclass(frozen=True)
class SparseTable:
    X: sp.csr_array
    y: np.ndarray | None
    lines: Ints
    zero_based: bool
    ignored: int  # Values in columns past `n_features`.


class _Entries(NamedTuple):
    """The first three have an item for each row, and the last two for each index:value pair."""

    lines: Ints
    labels: Floats  # NaN where there is none.
    counts: Ints  # Of the row's pairs.
    indices: Ints
    values: Floats


def read_libsvm(
    path: str | os.PathLike[str],
    n_features: int | None = None,
    zero_based: bool | Literal["auto"] = "auto",
) -> tuple[sp.csr_array, np.ndarray | None]:
    """Read a LIBSVM file, gzipped or not, as a CSR array X and its labels y.

    `n_features` gives the width, for a file that may not use the last columns. With "auto", indices
    count from 0 if any of them is 0, and otherwise from 1. y is None if no line has a label.
    """
    table = parse_libsvm(read_source(path), n_features, zero_based)
    return table.X, table.y


def is_libsvm(source: Source) -> bool:
    """By its extension, or by the first line that holds more than a label."""
    if source.name.lower().removesuffix(".gz").endswith(_EXTENSIONS):
        return True
    for line in source.data[:SNIFFED_BYTES].removeprefix(codecs.BOM_UTF8).splitlines():
        content = line.partition(b"#")[0]
        if not _LONE_LABEL.match(content):
            return bool(_ROW_WITH_PAIR.match(content))
    return False


def parse_libsvm(
    source: Source,
    n_features: int | None = None,
    zero_based: bool | Literal["auto"] = "auto",
    ignore_extra: bool = False,
) -> SparseTable:
    _check_arguments(n_features, zero_based)
    blocks = [_parse_block(source.name, *block) for block in _blocks(as_utf8(source)[0])]
    if not any(block.lines.size for block in blocks):
        raise ValueError(f"{source.name} has no rows of data.")
    lines, labels, counts, indices, values = map(np.concatenate, zip(*blocks, strict=True))
    del blocks
    starts = np.r_[0, counts.cumsum()]

    def refuse_first(faulty: np.ndarray, problem: str) -> None:
        if faulty.any():
            entry = faulty.argmax()
            line = lines[np.searchsorted(starts, entry, side="right") - 1]
            raise ValueError(f"{source.name}, line {line}: the index {indices[entry]} {problem}.")

    from_zero = bool((indices == 0).any() if zero_based == "auto" else zero_based)
    columns = indices - (not from_zero)
    refuse_first(columns < 0, "is not allowed, since indices count from 1 here")
    used = int(columns.max(initial=0)) + 1
    if n_features is not None and not ignore_extra:
        refuse_first(columns >= n_features, f"is past the {n_features:,} columns expected")
    width = n_features or used
    starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
    X = sp.csr_array((values, columns, starts), shape=(lines.size, max(width, used)))
    X.sort_indices()
    if not X.has_canonical_format:
        indices = X.indices + (not from_zero)
        repeated = np.r_[False, indices[1:] == indices[:-1]]
        repeated[starts[:-1][counts > 0]] = False  # A row may open as the one before it ends.
        refuse_first(repeated, "is given twice. Keep one value")
    kept = X[:, :width] if used > width else X
    y = _labels(source.name, labels, lines)
    return SparseTable(kept, y, lines, from_zero, ignored=X.nnz - kept.nnz)


def _check_arguments(n_features: object, zero_based: object) -> None:
    if not (isinstance(zero_based, bool | np.bool_) or zero_based == "auto"):
        raise ValueError(f"zero_based must be True, False or 'auto', not {zero_based!r}.")
    is_width = isinstance(n_features, Integral) and 1 <= int(n_features) <= MOST_FEATURES
    if not (n_features is None or is_width):
        raise ValueError(
            f"n_features must be a whole number from 1 to {MOST_FEATURES:,}, not {n_features!r}."
        )


def _blocks(data: bytes) -> Iterator[tuple[list[str], int]]:
    """Runs of whole lines, each with the number of its first."""
    start, first_line = 0, 1
    while start < len(data):
        end = data.find(b"\n", start + BLOCK_BYTES)
        end = len(data) if end < 0 else end
        lines = data[start:end].decode().replace("\t", " ").split("\n")
        yield lines, first_line
        start, first_line = end + 1, first_line + len(lines)


def _parse_block(name: str, lines: list[str], first_line: int) -> _Entries:
    words = pl.Series(lines).str.replace("#.*", "").str.split(" ")
    line = np.repeat(first_line + np.arange(len(lines)), words.list.len().to_numpy())
    tokens = words.explode()
    is_token = tokens != ""
    tokens, line = tokens.filter(is_token), line[is_token.to_numpy()]
    before, after = tokens.str.splitn(":", 2).struct.unnest()

    opens_row = np.diff(line, prepend=0) > 0
    is_label = opens_row & after.is_null().to_numpy()
    is_pair = ~is_label & ~(before.eq("qid") & after.is_not_null()).to_numpy()
    numbers = after.fill_null(before).cast(pl.Float64, strict=False).to_numpy()
    indices = before.cast(pl.Int32, strict=False).fill_null(-1).to_numpy()
    is_sound = np.isfinite(numbers) & (
        ~is_pair | (after.is_not_null().to_numpy() & (indices >= 0) & (indices <= MOST_FEATURES))
    )
    if not is_sound.all():
        place = int(is_sound.argmin())
        raise ValueError(f"{name}, line {line[place]}: {_fault(tokens[place], is_label[place])}.")
    row = opens_row.cumsum() - 1
    counts = np.bincount(row[is_pair], minlength=np.count_nonzero(opens_row))
    labels = np.where(is_label, numbers, np.nan)[opens_row]
    return _Entries(line[opens_row], labels, counts, indices[is_pair], numbers[is_pair])


def _fault(token: str, is_label: bool) -> str:
    if is_label:
        return f"the label {quoted(token)} is not a finite number"
    index, colon, _ = token.partition(":")
    if not (colon and index.isascii() and index.isdigit()):
        return f"{quoted(token)} is not index:value, with a whole index of at least 0"
    if float(index) > MOST_FEATURES:
        return (
            f"the index in {quoted(token)} is past the limit of {MOST_FEATURES:,}. "
            "Number the columns from 1 without gaps"
        )
    return f"the value in {quoted(token)} is not a finite number"


def _labels(name: str, labels: Floats, lines: Ints) -> np.ndarray | None:
    missing = np.isnan(labels)
    if missing.all():
        return None
    if missing.any():
        raise ValueError(f"{name}, line {lines[missing.argmax()]}: the label is missing.")
    are_whole = ((labels == labels.round()) & (np.abs(labels) < EXACT_WHOLE)).all()
    return labels.astype(np.int64) if are_whole else labels
