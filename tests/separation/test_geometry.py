import math
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from linsep import HardMarginSVM, Hyperplane

PLANE = Hyperplane([3, 4], -10)
X, Y = np.array([[2.0, 2.0], [0.0, 0.0]]), [1, -1]


def test_the_worked_example():
    assert PLANE.decision_function([2, 2]) == 4
    assert PLANE.signed_distance([2, 2]) == pytest.approx(4 / 5)
    assert PLANE.signed_distance([0, 0]) == -2
    assert_allclose(PLANE.project([2, 2]), [38 / 25, 34 / 25])
    assert PLANE.functional_margin(X, Y) == 4
    assert PLANE.geometric_margin(X, Y) == pytest.approx(4 / 5)
    assert PLANE.augmented_margin(X, Y) == pytest.approx(4 / math.sqrt(125))


def test_scaling_changes_only_the_functional_margin():
    doubled = Hyperplane([6, 8], -20)
    assert doubled.functional_margin(X, Y) == 8
    assert doubled.geometric_margin(X, Y) == PLANE.geometric_margin(X, Y)
    assert doubled.normalized() == PLANE.normalized() == Hyperplane([0.6, 0.8], -2)


def test_a_tie_is_an_error_only_for_the_negative_class_but_always_a_loss():
    ties = [[2, 1], [2, 1]]
    assert PLANE.predict(ties).tolist() == [1, 1]
    assert PLANE.error_rate(ties, [1, -1]) == 0.5
    assert PLANE.zero_one_loss(ties, [1, -1]) == 2
    assert PLANE.hinge_loss([*ties, [2, 2], [0, 0]], [1, -1, 1, 1]) == 1 + 1 + 0 + 11


@given(st.integers(0, 10**6))
def test_projection_and_perturbation_land_on_the_plane(seed):
    rng = np.random.default_rng(seed)
    plane, points = Hyperplane(rng.normal(size=3), rng.normal()), rng.normal(size=(6, 3))
    labels = plane.predict(points)
    projected = plane.project(points)
    assert_allclose(plane.decision_function(projected), 0, atol=1e-12)
    distances = np.linalg.norm(points - projected, axis=1)
    assert_allclose(distances, abs(plane.signed_distance(points)), atol=1e-12)
    row, shift = plane.smallest_perturbation(points, labels)
    assert row == distances.argmin()
    assert_allclose(points[row] + shift, projected[row], atol=1e-12)
    assert plane.geometric_margin(points, labels) == pytest.approx(np.linalg.norm(shift))


@pytest.mark.parametrize("labels", [[1, 0], ["yes", "no"], [True, False]])
@pytest.mark.parametrize("storage", [np.array, sp.csc_matrix, np.ndarray.tolist])
def test_any_storage_and_labels(storage, labels):
    assert PLANE.geometric_margin(storage(X), labels) == pytest.approx(4 / 5)
    assert_allclose(PLANE.project(storage(X)), [[38 / 25, 34 / 25], [6 / 5, 8 / 5]])


def test_a_constant_score_predicts_but_has_no_distances():
    constant = Hyperplane([0, 0], -1)
    assert constant.predict(X).tolist() == [-1, -1]
    for measure in (
        lambda: constant.signed_distance(X),
        lambda: constant.project(X),
        lambda: constant.geometric_margin(X, Y),
        lambda: constant.smallest_perturbation(X, Y),
        constant.normalized,
    ):
        with pytest.raises(ValueError, match="w is 0"):
            measure()


def test_extreme_weights_do_not_overflow():
    assert Hyperplane([3e200, 4e200], 0).signed_distance([3, 4]) == pytest.approx(5)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Hyperplane([[1, 2]], 0), "vector"),
        (lambda: Hyperplane([1, np.nan], 0), "finite"),
        (lambda: PLANE.predict([[1, 2, 3]]), "3 columns"),
        (lambda: PLANE.error_rate(X, [1]), "2 rows"),
        (lambda: PLANE.hinge_loss(np.eye(3, 2), [0, 1, 2]), "holds 3"),
    ],
)
def test_bad_input_is_named(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()


def test_it_is_a_frozen_value():
    assert pickle.loads(pickle.dumps(PLANE)) == PLANE
    with pytest.raises(ValueError, match="read-only"):
        PLANE.w[0] = 0


def test_an_estimator_gives_its_plane_and_rejects_by_distance():
    model = HardMarginSVM().fit([[-1.0], [1.0]], ["no", "yes"])
    assert model.hyperplanes_ == (Hyperplane([1], 0),)
    points = [[-2], [-0.4], [0], [0.6]]
    assert model.predict_or_reject(points).tolist() == ["no", "no", None, "yes"]
    assert model.predict_or_reject(points, distance=0.5).tolist() == ["no", None, None, "yes"]
