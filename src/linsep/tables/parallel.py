"""Work on a long table's columns side by side. polars and NumPy let go of the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many rows a column's time goes to Python, which threads cannot share.
THREADED_ROWS = 20_000


def side_by_side(
    work: Callable[[Item], Result], items: Iterable[Item], n_rows: int
) -> list[Result]:
    """Results in the items' order. Of several errors the first item's is raised, on every run."""
    if n_rows < THREADED_ROWS:
        return list(map(work, items))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, items))
