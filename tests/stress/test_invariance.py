"""Changes to the data that leave the problem as it was must leave the model's scores so too."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from linsep import (
    FisherDiscriminant,
    HardMarginSVM,
    LeastSquaresClassifier,
    LogisticRegression,
    NearestMean,
    SoftMarginSVM,
    separability,
)
from tests.certified.oracle import random_problem

CERTIFIED = [
    SoftMarginSVM(),
    SoftMarginSVM(loss="squared_hinge"),
    SoftMarginSVM(l1_ratio=0.5),
    LogisticRegression(),
    LogisticRegression(l1_ratio=0.5),
]
OTHERS = [HardMarginSVM(), FisherDiscriminant(), LeastSquaresClassifier(), NearestMean()]
SEEDS = st.integers(0, 10**6)


def problem(seed, n_rows, split_cleanly=False):
    """On a grid of 1/64, so that float32 and a shift by a whole number lose nothing."""
    X, y, _ = random_problem(seed, n_rows, 12)
    X[:, 0] += split_cleanly * 100 * y
    return np.round(X * 64) / 64, y


def restatements(X, y, seed):
    """Each as its X and y, the rows of the original that they are, and the sign of its scores."""
    rng, same = np.random.default_rng(seed), slice(None)
    rows, columns = rng.permutation(y.size), rng.permutation(X.shape[1])
    yield "rows reordered", X[rows], y[rows], rows, 1
    yield "columns reordered", X[:, columns], y, same, 1
    yield "labels negated", X, -y, same, -1
    yield "columns shifted", X + rng.integers(-(10**5), 10**5, X.shape[1]), y, same, 1
    yield "sparse", sp.csr_array(X), y, same, 1
    yield "float32", X.astype(np.float32), y, same, 1


@pytest.mark.parametrize("model", CERTIFIED + OTHERS, ids=repr)
@settings(max_examples=6)
@given(seed=SEEDS)
def test_small_problems_keep_their_scores(model, seed):
    X, y = problem(seed, 70, split_cleanly=isinstance(model, HardMarginSVM))
    scores = clone(model).fit(X, y).decision_function(X)
    for name, other_X, other_y, rows, sign in restatements(X, y, seed):
        found = clone(model).fit(other_X, other_y).decision_function(other_X)
        assert sign * found == pytest.approx(scores[rows], abs=1e-6 * np.abs(scores).max()), name


@pytest.mark.parametrize("model", CERTIFIED, ids=repr)
@settings(max_examples=2)
@given(seed=SEEDS)
def test_large_problems_keep_their_objective(model, seed):
    X, y = problem(seed, 12_000)
    first = clone(model).fit(X, y).certificate_
    for name, other_X, other_y, _, _ in restatements(X, y, seed):
        other = clone(model).fit(other_X, other_y).certificate_
        assert other.certified, name
        assert other.lower_bound <= first.objective and first.lower_bound <= other.objective, name


@settings(max_examples=15)
@given(seed=SEEDS, n_rows=st.integers(20, 90))
def test_the_verdict_is_kept(seed, n_rows):
    X, y = problem(seed, n_rows)
    verdict = separability(X, y).verdict
    for name, other_X, other_y, _, _ in restatements(X, y, seed):
        assert separability(other_X, other_y).verdict == verdict, name
