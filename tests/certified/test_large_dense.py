"""The short cuts for large dense data: single precision, and rows that are read in place."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from linsep import SoftMarginSVM, verify
from linsep.data import storage
from linsep.data.storage import as_matrix
from tests.certified.oracle import optimum, random_problem
from tests.stress import exact as stress
from tests.support import estimator


def embeddings(n_rows, n_columns):
    """float32 rows of unit length, which share an offset and spread unevenly."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) / np.sqrt(1 + np.arange(n_columns))
    y = X @ rng.normal(size=n_columns) + rng.normal(size=n_rows) > 0
    X += 0.1
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y


@pytest.mark.parametrize(
    ("loss", "C"), [("hinge", 0.5), ("hinge", 0.01), ("squared_hinge", 1), ("logistic", 1)]
)
def test_long_rows_in_single_precision_reach_the_optimum(monkeypatch, loss, C):
    monkeypatch.setattr(storage, "SMALL", 0)
    monkeypatch.setattr("linsep.solvers.select.SMALL", 0)
    X, y = embeddings(260, 130)
    model = estimator(loss, C=C).fit(X, y)
    assert model.certificate_.certified and verify(model, X, y).ok
    best = optimum(X.astype(float), y, np.ones(y.size), loss, C)
    assert model.certificate_.objective == pytest.approx(best, rel=1.02e-6)


def test_wide_dense_rows_reach_the_optimum():
    X, y, weights = random_problem(3, 1100, 130)
    found = estimator("squared_hinge").fit(X, y, weights).certificate_
    assert found.certified
    assert found.objective == pytest.approx(optimum(X, y, weights, "squared_hinge"), rel=2e-6)


def test_long_rows_near_the_margin_are_not_copied():
    X, y, _ = random_problem(0, 30_000, 140)
    SoftMarginSVM().fit(X[:6000], y[:6000])  # The compiler's own memory does not count.
    tracemalloc.start()
    model = SoftMarginSVM(n_threads=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.certificate_.certified and peak < 0.5 * X.nbytes


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@stress.as_if_large()
def test_bounds_summed_in_runs_hold_in_exact_arithmetic(loss):
    X, y, weights = random_problem(0, 150, 3)
    X += 1e6
    assert len(as_matrix(X).parts()) > 8
    model = estimator(loss).fit(X, y, weights)
    found, costs = model.certificate_, stress.exact(weights)
    assert found.gap < 1e-9
    assert Fraction(found.objective) >= stress.true_objective(model, X, y, costs)
    assert Fraction(found.lower_bound) <= stress.true_lower_bound(model, X, y, costs)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
@stress.as_if_large()
def test_bounds_from_compressed_rows_hold_in_exact_arithmetic(loss):
    X, y, weights = random_problem(0, 150, 20)
    X = X * (np.random.default_rng(0).random(X.shape) < 0.15) + 0.1
    assert as_matrix(X).is_mostly_centre
    model = estimator(loss).fit(X, y, weights)
    found, costs = model.certificate_, stress.exact(weights)
    assert found.gap < 1e-9
    assert Fraction(found.objective) >= stress.true_objective(model, X, y, costs)
    assert Fraction(found.lower_bound) <= stress.true_lower_bound(model, X, y, costs)
