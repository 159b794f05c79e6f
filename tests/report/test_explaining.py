"""Effects, reasons and suspect columns, against their definitions."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import linsep
from linsep.report.effects import mean_row, rank_columns
from linsep.report.model import Model
from linsep.report.reasons import NO_COLUMN, find_reasons
from linsep.report.rows import Rows
from linsep.report.suspects import suspicions

RNG = np.random.default_rng(0)
Y = np.arange(60) % 2


@pytest.fixture
def three_classes(monkeypatch):
    monkeypatch.setattr("linsep.report.pushes.CHUNK_ENTRIES", 35)
    rng, y = np.random.default_rng(1), np.arange(60) % 3
    return (rng.normal(size=(60, 5)) + np.eye(5)[y]) * (rng.random((60, 5)) < 0.6), y


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_an_effect_is_the_weighted_deviation_of_a_push(three_classes, storage):
    (X, y), times = three_classes, np.arange(60) % 4
    estimator = linsep.SoftMarginSVM().fit(X, y)
    expected = np.repeat(X, times, axis=0).std(axis=0) * estimator.coef_.std(axis=0)
    effects = rank_columns(Model(estimator), storage(X), times.astype(float))
    assert [one.column for one in effects] == [f"feature {j + 1}" for j in np.argsort(-expected)]
    assert [one.effect for one in effects] == pytest.approx(np.sort(expected)[::-1])


def test_as_many_products_as_columns_keep_the_signs_of_their_weights():
    X = np.random.default_rng(2).normal(2, 1, (60, 3))
    products = PolynomialFeatures((2, 2), interaction_only=True, include_bias=False)
    model = Model(make_pipeline(products, linsep.NearestMean()).fit(X, Y))
    model.estimator.coef_[:] = [1, -1, 2]
    a, b, c = X.T
    pushes = np.array([a * b - a * c, a * b + 2 * b * c, 2 * b * c - a * c]) / 2
    found = {one.column: one.effect for one in rank_columns(model, model.encode(X), np.ones(60))}
    assert [found[f"feature {j}"] for j in (1, 2, 3)] == pytest.approx(pushes.std(axis=1))


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("scheme", ["ovr", "ovo"])
def test_reasons_add_up_to_the_lead_over_the_runner_up(three_classes, storage, scheme):
    X, y = three_classes
    estimator = linsep.SoftMarginSVM(multi_class=scheme).fit(X, y)
    mean = mean_row(X, np.ones(60))
    first, second = np.argsort(-estimator.decision_function(X), axis=1)[:, :2].T
    moved, every = (X - mean) @ estimator.coef_.T, np.arange(60)
    expected = moved[every, first] - moved[every, second]
    if scheme == "ovo":  # The pairs are (0, 1), (0, 2) and (1, 2), and the later class is positive.
        expected = np.sign(first - second) * moved[every, first + second - 1]
    pushes = find_reasons(Model(estimator), storage(X), first, 5, mean).pushes
    np.testing.assert_allclose(pushes.sum(axis=1), expected, atol=1e-12)
    columns = find_reasons(Model(estimator), storage(X), first, 5, None).columns
    assert ((columns != NO_COLUMN).sum(axis=1) == np.count_nonzero(X, axis=1)).all()


@pytest.mark.parametrize(
    ("name", "values", "warning"),
    [
        ("n", RNG.permutation(60) + 1, "an id"),
        ("n", np.arange(60) * 7 + RNG.integers(0, 5, 60), "an id"),
        ("customerId", RNG.permutation(10**6)[:60], "an id"),
        ("name", [f"person {n}" for n in range(60)], "an id"),
        ("billed", Y + RNG.random(60), "on its own"),
        ("ward", np.array(["a", "b", "c", "d"])[np.arange(60) % 4], "on its own"),
        ("left", [date(2024, 1, 1) + timedelta(int(y)) for y in Y], "on its own"),
        ("fee", [1.5 if y else None for y in Y], "on its own"),
        ("paid", RNG.permutation(10**6)[:60], None),
        ("height", np.sort(RNG.random(60)), None),
        ("shop_id", RNG.integers(0, 5, 60), None),
        ("touching", np.r_[1, Y[1:]], None),
        ("empty", pl.Series([None] * 60, dtype=pl.Float64), None),
    ],
)
def test_suspect_columns(name, values, warning):
    found = list(suspicions(Rows(pl.DataFrame({name: values}), Y, np.arange(60))))
    assert len(found) == (warning is not None)
    assert all(warning in text and repr(name) in text for text in found)


def test_a_sparse_column_can_give_the_label_away():
    X = sp.csr_array(np.column_stack([np.arange(60) % 3, -1.0 * Y, Y * (np.arange(60) > 9)]))
    (found,) = suspicions(Rows(X, Y, np.arange(60)), zero_based=False)
    assert found.startswith("The column 'feature 2' separates")
