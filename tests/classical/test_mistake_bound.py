"""The perceptron's convergence theorem."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from linsep import Hyperplane, NotSeparableError, Perceptron, mistake_bound, separability

X, Y = [[1, 0], [0, 1], [1, 1]], [1, -1, 1]


@pytest.mark.parametrize(
    "separator",
    [[2, -1, 0], (Fraction(1), Fraction(-1, 2), 0), Hyperplane([4, -2], 0), Perceptron().fit(X, Y)],
)
def test_a_given_separator(separator):
    found = mistake_bound(X, Y, separator)
    assert (found.radius, found.bound) == (math.sqrt(3), 15)
    assert found.margin == pytest.approx(1 / math.sqrt(5), rel=1e-15)


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_the_best_separator(store):
    assert mistake_bound(X, Y, [2, -0.5, -0.5]).bound == 13.5
    assert mistake_bound(store(X), ["yes", "no", "yes"]).bound == pytest.approx(13.5, rel=1e-9)
    assert mistake_bound(X, Y, separability(X, Y)).bound >= 13.5


def test_rows_of_one_class():
    assert mistake_bound([[0]], [1], [0, 1]).bound == 1
    assert mistake_bound([[0]], [1]).bound == pytest.approx(1)
    # The best θ is -(1, 1)/2, which the nearer row alone sets.
    assert mistake_bound([[1], [3]], [-1, -1]).bound == pytest.approx(10 / 2)


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([0.25, 1, 8]), st.booleans())
def test_planted_data_obeys_the_theorem(seed, d, rate, shuffle):
    rng = np.random.default_rng(seed)
    w = rng.normal(size=d)
    plane = Hyperplane(w / np.linalg.norm(w), rng.uniform(-0.5, 0.5))
    points = rng.normal(size=(60, d))
    points = points[np.abs(plane.decision_function(points)) > 0.1]
    labels = plane.predict(points)
    planted, best = mistake_bound(points, labels, plane), mistake_bound(points, labels)
    model = Perceptron(learning_rate=rate, shuffle=shuffle, max_iter=10**5).fit(points, labels)
    assert model.converged_
    assert model.radius_ == best.radius
    assert model.n_updates_ <= best.bound <= planted.bound * (1 + 1e-6)
    assert model.n_visits_ <= len(points) * (model.n_updates_ + 1)


def test_inseparable_rows_have_no_bound():
    with pytest.raises(NotSeparableError):
        mistake_bound([[0], [1], [2]], [0, 1, 0])


@pytest.mark.parametrize(
    ("y", "separator", "message"),
    [
        (Y, [1, -1, 0], "row 2 .* signed score of 0"),
        (Y, [2, -1], "needs 3 numbers"),
        (Y, Perceptron(), "fitted"),
        ([0, 1, 2], None, "two classes"),
        ([7, 7, 7], None, "one class"),
    ],
)
def test_refusals(y, separator, message):
    with pytest.raises(ValueError, match=message):
        mistake_bound(X, y, separator)
