"""The record of every visit."""

import numpy as np

from linsep.runtime.arrays import Floats, Ints

# A trace holds a θ for each visit, so it soon outgrows the data. This is its limit: 1 GB.
MOST_BYTES = 10**9


class Trace:
    """Gathers the records of one of `n_problems` problems, a sweep at a time."""

    def __init__(self, theta: Floats, row_numbers: Ints, problem: int, n_problems: int) -> None:
        self._shape = theta.shape if len(theta) > 1 else theta.shape[1:]
        self._row_numbers = row_numbers
        self._problem, self._n_problems = problem, n_problems
        self._dtype = np.dtype(
            [
                *([("problem", np.int64)] if n_problems > 1 else []),
                ("sweep", np.int64),
                ("row", np.int64),
                ("signed_score", np.float64),
                ("updated", np.bool_),
                ("theta", np.float64, self._shape),
            ]
        )
        self.sweeps: list[np.ndarray] = []

    def start_sweep(self, sweep: int, order: Ints) -> None:
        size = (len(self.sweeps) + 1) * order.size * self._dtype.itemsize * self._n_problems
        if size > MOST_BYTES:
            raise ValueError(
                f"At sweep {sweep:,} the trace would take {size / 1e9:,.1f} GB, and the limit is "
                f"{MOST_BYTES / 1e9:g} GB. Trace fewer rows or columns, or lower max_iter."
            )
        records = np.zeros(order.size, self._dtype)
        records["sweep"], records["row"] = sweep, self._row_numbers[order]
        if self._n_problems > 1:
            records["problem"] = self._problem
        self.sweeps.append(records)

    def note(self, visit: int, signed_score: float, updated: bool, theta: Floats) -> None:
        record = self.sweeps[-1][visit]
        record["signed_score"], record["updated"] = signed_score + 0.0, updated  # No -0.0.
        record["theta"] = theta.reshape(self._shape)

    def note_batch_step(self, theta: Floats) -> None:
        """A batch moves θ once, after its last visit."""
        self.sweeps[-1]["theta"][-1] = theta.reshape(self._shape)
