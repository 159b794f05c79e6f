"""Truth about separability from nothing but fractions: a simplex method, and checks of evidence."""

from fractions import Fraction

import numpy as np
import scipy.sparse as sp
from flint import fmpq


def signed_rows(X, y, bias=1):
    """y (x, 1) as lists of fractions. The later label is +1."""
    X = X.toarray() if sp.issparse(X) else np.asarray(X)
    signs = np.where(np.asarray(y) == np.unique(y)[-1], 1, -1).tolist()
    return [[s * Fraction(v) for v in [*x, bias]] for x, s in zip(X.tolist(), signs, strict=True)]


def joint_rows(X, labels, k):
    """One row for each row of X and rival class, in that order."""
    rows = []
    for x, own in zip(np.asarray(X).tolist(), labels, strict=True):
        for rival in (c for c in range(k) if c != own):
            factors = [(c == own) - (c == rival) for c in range(k)]
            rows.append([factor * Fraction(v) for factor in factors for v in [*x, 1]])
    return rows


def liftable_rows(Z):
    """Maximise Σ t over Z θ >= t and 0 <= t <= 1, by Bland's rule. Each best t is 0 or 1."""
    n = len(Z)
    Z = [[fmpq(v.numerator, v.denominator) for v in z] for z in Z]  # Fractions, but much quicker.
    unit = np.identity(n, dtype=int).tolist()
    lines = [[-v for v in z] + z + unit[i] for i, z in enumerate(Z)]
    lines += [[0] * 2 * len(Z[0]) + unit[i] for i in range(n)]
    first_t, first_slack = 2 * len(Z[0]), len(lines[0])
    slack = np.identity(2 * n, dtype=int).tolist()
    table = [[*map(fmpq, [*line, *slack[i], int(i >= n)])] for i, line in enumerate(lines)]
    table.append([fmpq(-(first_t <= j < first_slack)) for j in range(len(table[0]))])
    basis = list(range(first_slack, first_slack + 2 * n))
    while (j := next((j for j, cost in enumerate(table[-1][:-1]) if cost < 0), None)) is not None:
        _, _, i = min((t[-1] / t[j], basis[i], i) for i, t in enumerate(table[:-1]) if t[j] > 0)
        pivot = [v / table[i][j] for v in table[i]]
        table = [
            [a - t[j] * b if b else a for a, b in zip(t, pivot, strict=True)] if t[j] else t
            for t in table
        ]
        table[i], basis[i] = pivot, j
    lifted = (j for i, j in enumerate(basis) if first_t <= j < first_slack and table[i][-1] > 0)
    return sorted(j - first_t for j in lifted)


def verdict_of(Z):
    lifted = liftable_rows(Z)
    return {0: "overlapping", len(Z): "separable"}.get(len(lifted), "weakly_separable"), lifted


def assert_evidence_holds(proof, Z, total=2):
    if proof.separator:
        scores = [sum(a * b for a, b in zip(z, proof.separator, strict=True) if a) for z in Z]
        assert min(scores) >= 0
        assert [i for i, score in enumerate(scores) if score] == list(proof.rows)
    for witness, most in ((proof.witness, len(Z[0]) + 1), (proof.overlap, 2 * len(Z[0]))):
        if witness:
            assert len(witness.rows) <= most
            assert all(type(u) is Fraction and u > 0 for u in witness.weights)
            assert sum(witness.weights) == total
            for column in zip(*(Z[row] for row in witness.rows), strict=True):
                assert sum(u * v for u, v in zip(witness.weights, column, strict=True) if v) == 0
