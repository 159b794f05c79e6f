"""Join the strips of encoded columns into one matrix, dense or sparse."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp

from linsep.runtime.arrays import Features
from linsep.tables.parallel import side_by_side
from linsep.tables.summaries import Strip

# A dense matrix may always have this many cells (128 MiB), and more if a quarter are in use.
MODEST_CELLS = 2**24
SPARSE_SAVING = 4
# Rows are filled this many at a time, so that each strip writes into cached memory.
BLOCK_ROWS = 8192


def assemble(strips: Sequence[tuple[int, Strip]], n_rows: int, width: int) -> Features:
    """Each strip comes with the first column of its summary."""
    if n_rows * width <= MODEST_CELLS or width <= SPARSE_SAVING * len(strips):
        return _dense(strips, n_rows, width)
    return _sparse(strips, n_rows, width)


def _dense(strips: Sequence[tuple[int, Strip]], n_rows: int, width: int) -> np.ndarray:
    X = np.zeros((n_rows, width))

    def fill(rows: slice) -> None:
        block = X[rows]
        every_row = np.arange(len(block))
        for first, (places, values) in strips:
            if isinstance(places, int):
                block[:, first + places] = values[rows]
            else:
                block[every_row, first + places[rows]] = values[rows]

    _fill_blocks(fill, n_rows)
    return X


def _sparse(strips: Sequence[tuple[int, Strip]], n_rows: int, width: int) -> sp.csr_array:
    shape = n_rows, len(strips)
    index_type = np.int32 if n_rows * len(strips) < 2**31 else np.int64
    data, indices = np.empty(shape), np.empty(shape, dtype=index_type)

    def fill(rows: slice) -> None:
        for slot, (first, (places, values)) in enumerate(strips):
            data[rows, slot] = values[rows]
            indices[rows, slot] = first + (places if isinstance(places, int) else places[rows])

    _fill_blocks(fill, n_rows)
    starts = np.arange(0, data.size + 1, len(strips), dtype=index_type)
    X = sp.csr_array((data.ravel(), indices.ravel(), starts), shape=(n_rows, width))
    X.eliminate_zeros()
    return X


def _fill_blocks(fill: Callable[[slice], None], n_rows: int) -> None:
    blocks = (slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS))
    side_by_side(fill, blocks, n_rows)
