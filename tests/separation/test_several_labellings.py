"""`separability_by_class` and `margin_test`."""

import numpy as np
import pytest
from sklearn.datasets import load_iris

from linsep import margin_test, separability_by_class, verify
from linsep.certificates.separation import question

LINE = np.arange(6.0)[:, None], list("aabbcc")


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ("ovr", {"a": True, "b": False, "c": True}),
        ("ovo", {("a", "b"): True, ("a", "c"): True, ("b", "c"): True}),
        ("joint", {("a", "b", "c"): True}),
    ],
)
def test_three_classes_on_a_line(scheme, expected):
    table = separability_by_class(*LINE, scheme=scheme)
    assert {key: proof.separable for key, proof in table.items()} == expected
    assert all(verify(proof, *LINE).ok for proof in table.values())


def test_a_joint_separator_has_a_score_for_each_class():
    proof = separability_by_class(*LINE, scheme="joint")["a", "b", "c"]
    scores = np.column_stack([range(6), [1] * 6]) @ np.reshape(proof.separator, (3, 2)).T
    assert scores.argmax(axis=1).tolist() == [0, 0, 1, 1, 2, 2]
    assert proof.single_columns == (0,)


def test_a_pair_counts_its_rows_in_all_of_the_data():
    X, y = load_iris(return_X_y=True)
    assert set(y[list(separability_by_class(X, y, "ovo")[1, 2].witness.rows)]) == {1, 2}


def test_it_prints_as_a_table():
    assert str(separability_by_class(*LINE)).splitlines()[1] == "b against the rest  inseparable"


def test_refusals(monkeypatch):
    with pytest.raises(ValueError, match="scheme must be"):
        separability_by_class(*LINE, scheme="all")
    monkeypatch.setattr(question, "MOST_JOINT_ENTRIES", 10)
    with pytest.raises(ValueError, match="the limit is 10"):
        separability_by_class(*LINE, scheme="joint")


def test_shuffles_of_four_points_on_a_line():
    """Two of the six labellings separate, and both have the true margin."""
    test = margin_test([[0], [1], [4], [5]], [0, 0, 1, 1], permutations=60)
    assert test.margin == pytest.approx(1.5)
    assert set(np.round(test.shuffled_margins, 9)) == {0, 1.5}
    assert 0.15 < test.separable_share < 0.55
    assert test.p_value == pytest.approx((1 + 60 * test.separable_share) / 61)


def test_inseparable_labels_have_no_margin():
    test = margin_test([[0], [1], [2], [3]], [0, 1, 0, 1], permutations=5)
    assert (test.margin, test.p_value) == (0, 1)


def test_the_seed_fixes_the_shuffles():
    X, y = np.random.default_rng(0).normal(size=(8, 12)), np.arange(8) % 2
    assert margin_test(X, y, 4) == margin_test(X, y, 4) != margin_test(X, y, 4, random_state=1)


def test_a_random_state_draws_the_shuffles():
    y, rng = np.array([0, 0, 1, 1]), np.random.RandomState(0)
    shuffles = [rng.permutation(y) for _ in range(8)]
    test = margin_test([[0], [1], [4], [5]], y, 8, np.random.RandomState(0))
    assert test.shuffled_margins == pytest.approx([1.5 * (s[0] == s[1]) for s in shuffles])
    assert 0 < test.separable_share < 1


def test_margin_test_refusals():
    with pytest.raises(ValueError, match="two classes"):
        margin_test(*LINE)
    with pytest.raises(ValueError, match="permutations must be"):
        margin_test([[0], [1]], [0, 1], permutations=0)
    with pytest.raises(TimeoutError, match="time_limit"):
        margin_test([[0], [1]], [0, 1], time_limit=1e-9)
