"""Every loss, penalty and solver reaches the optimum that Clarabel finds, and bounds it truly."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from linsep import HardMarginSVM, SoftMarginSVM, verify
from linsep.data.storage import as_matrix
from linsep.runtime.kernels import Kernel
from linsep.solvers.active_set import run_rounds
from linsep.solvers.kept_hessian import newton_along
from tests.certified.oracle import objective_of, optimum, random_problem
from tests.support import LOSSES, estimator

# How close to the optimum Clarabel's own objective is trusted to be.
CLARABEL = 2e-8
INTERCEPTS = {
    "free": {},
    "penalized": {"penalize_intercept": True},
    "none": {"fit_intercept": False},
}


def check(X, y, weights, loss, C=1.0, l1_ratio=0.0, intercept="free"):
    scheme = "joint" if np.unique(y).size > 2 else "ovr"
    model = estimator(loss, C=C, l1_ratio=l1_ratio, multi_class=scheme, **INTERCEPTS[intercept])
    certificate = model.fit(X, y, weights).certificate_
    best = optimum(X, y, weights, loss, C, l1_ratio, intercept)
    assert certificate.certified and 0 <= certificate.gap <= 1e-6
    assert certificate.lower_bound <= best * (1 + CLARABEL)
    assert certificate.objective == pytest.approx(best, rel=1e-6 + CLARABEL)
    assert certificate.objective == pytest.approx(objective_of(model, X, y, weights), rel=1e-9)
    assert verify(model, X, y, weights).ok
    return model


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("loss", "n_classes"), [*((loss, 2) for loss in LOSSES), ("hinge", 4), ("logistic", 4)]
)
def test_small_problems(loss, n_classes, l1_ratio, intercept):
    for seed, C in enumerate([0.05, 1, 30]):
        check(*random_problem(seed, n_classes=n_classes), loss, C, l1_ratio, intercept)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from(LOSSES), st.floats(0, 1), st.floats(-2, 2))
def test_no_lower_bound_is_above_the_optimum(seed, loss, l1_ratio, log_c):
    n_classes = 2 if loss == "squared_hinge" else 2 + seed % 2
    check(*random_problem(seed, 12 + seed % 20, 1 + seed % 7, n_classes), loss, 10**log_c, l1_ratio)


@pytest.mark.parametrize(
    ("loss", "l1_ratio"), [*((loss, ratio) for loss in LOSSES for ratio in (0, 1)), ("hinge", 0.5)]
)
def test_tall(loss, l1_ratio):
    check(*random_problem(1, 9000, 16), loss, 0.01, l1_ratio)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("loss", "n_classes"), [("hinge", 2), ("hinge", 3), ("logistic", 2)])
def test_wide_and_dense(loss, n_classes, l1_ratio):
    model = check(*random_problem(2, 25, 1100, n_classes), loss, 1, l1_ratio)
    assert ("row span" in model.certificate_.solver) == (l1_ratio == 0)


def text_like(n_classes, n_rows):
    rng = np.random.default_rng(3)
    X = sp.random_array((n_rows, 1500), density=0.01, rng=rng, format="csr")
    y = (X @ rng.normal(size=(1500, n_classes))).argmax(axis=1)
    X = sp.vstack([X, X[:10], sp.csr_array((2, 1500))], format="csr")  # Repeats and empty rows.
    y = np.append(y, rng.integers(n_classes, size=12))
    return X, y, rng.uniform(0.5, 2, y.size)


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize(("C", "l1_ratio"), [(1e-3, 0), (1, 0), (1000, 0), (5, 0.5), (5, 1)])
@pytest.mark.parametrize("loss", LOSSES)
def test_wide_and_sparse(loss, C, l1_ratio, intercept):
    check(*text_like(2, 120), loss, C, l1_ratio, intercept)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_wide_sparse_and_joint(loss, l1_ratio):
    check(*text_like(3, 50), loss, 3, l1_ratio)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_tall_and_joint(loss):
    check(*random_problem(4, 1500, 30, 4), loss, 0.1)


@pytest.mark.parametrize("loss", LOSSES)
def test_l1_gives_exact_zeros_to_columns_of_noise(loss):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(300, 20))
    model = estimator(loss, C=0.02, l1_ratio=1).fit(X, X[:, 0] - X[:, 1] > 0)
    assert np.flatnonzero(model.coef_).tolist() == [0, 1]


@pytest.mark.parametrize("loss", LOSSES)
def test_descent_sees_raw_word_counts_through(loss):
    """Long rows make the first sweeps slow, and a logistic visit prone to overshoot."""
    rng = np.random.default_rng(6)
    X = sp.csr_array(rng.poisson(30 / np.arange(3, 1503), (150, 1500)).astype(float))
    y = X @ rng.normal(size=1500)
    model = check(X, y > np.median(y), np.ones(150), loss)
    assert model.certificate_.solver == "coordinate descent"


def test_an_objective_near_underflow_is_not_taken_for_zero():
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X @ [1, 2, -1] > 0.2
    best = HardMarginSVM().fit(X, y).certificate_.objective * 1e-304
    with warnings.catch_warnings(action="ignore"):
        model = SoftMarginSVM().fit(X * 1e152, y)
    is_optimal = model.certificate_.objective <= best * (1 + 2e-6)
    assert (
        model.certificate_.certified <= is_optimal and verify(model, X * 1e152, y).ok <= is_optimal
    )


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("loss", LOSSES)
def test_small_problems_before_anything_is_compiled(monkeypatch, loss, l1_ratio):
    monkeypatch.setattr(Kernel, "pays_off", lambda *_: False)
    monkeypatch.setattr(Kernel, "__call__", lambda kernel, *_: pytest.fail(kernel.__name__))
    model = check(*random_problem(4), loss, 1, l1_ratio)
    assert model.certificate_.gap < 1e-9


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("shape", "seconds_lost", "time_limit"),
    [((4000, 40), 0, None), ((40_000, 10), 0, None), ((4000, 40), 100, 9)],
)
def test_no_large_kernel_is_compiled_for_a_first_fit_or_within_a_short_limit(
    monkeypatch, shape, seconds_lost, time_limit, loss, l1_ratio
):
    for kernel in run_rounds, newton_along:
        monkeypatch.setattr(kernel, "_loaded", set())
        monkeypatch.setattr(kernel, "_is_stored", lambda _: False)
        monkeypatch.setattr(kernel, "_seconds_without", seconds_lost)
        monkeypatch.setitem(vars(kernel), "_compiled", lambda *_: pytest.fail("It was compiled."))
    X, y, _ = random_problem(0, *shape)
    assert verify(estimator(loss, l1_ratio=l1_ratio, time_limit=time_limit).fit(X, y), X, y)


@pytest.mark.parametrize("form", [np.array, np.float32, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("density", [0.1, 1])
def test_a_matrix_knows_the_storage_that_a_kernel_will_get(form, density):
    matrix = as_matrix(form(sp.random_array((5000, 30), density=density, rng=0).toarray()))
    assert matrix.rows_among(np.arange(5000))[0][0].dtype == matrix.storage


def test_tiny_multipliers_need_no_second_solver():
    """Byte counts that separate the classes: Σα falls by ten orders during the solve."""
    random = np.random.default_rng(0)
    y = np.arange(1500) < 20
    X = np.column_stack([random.poisson(3, (1500, 20)), 5e4 * ~y - random.exponential(3e3, 1500)])
    certificate = SoftMarginSVM(loss="squared_hinge", C=10).fit(X, y).certificate_
    assert (certificate.solver, certificate.gap < 1e-9) == ("newton", True)
