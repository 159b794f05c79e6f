"""Preconditioned conjugate gradients."""

from collections.abc import Callable, Iterator

import numpy as np

from linsep.runtime.arrays import Floats
from linsep.runtime.budget import Budget

MOST_PRODUCTS = 1000

Operator = Callable[[Floats], Floats]


def conjugate_gradients(
    product: Operator, precondition: Operator, target: Floats, budget: Budget
) -> Iterator[tuple[Floats, Floats, float]]:
    """Ever better x for product(x) = target, each with its residual r and r·precondition(r)."""
    x, residual = np.zeros_like(target), target.copy()
    search = precondition(residual)
    size = float(np.vdot(residual, search))
    yield x, residual, size
    for _ in range(MOST_PRODUCTS):
        image = product(search)
        curve = np.vdot(search, image)
        if not (size > 0 and curve > 0) or budget.out_of_time:
            return
        x += size / curve * search
        residual -= size / curve * image
        eased = precondition(residual)
        size, previous = float(np.vdot(residual, eased)), size
        yield x, residual, size
        search = eased + size / previous * search
