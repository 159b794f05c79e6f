"""The rules that every classical estimator follows."""

import _thread
import os
import subprocess
import sys
import threading
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks

import linsep
from linsep import FisherDiscriminant, HingeSGD, LeastSquaresClassifier, NearestMean, Perceptron
from tests.support import assert_close, case_data, cases

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CLOSED_FORMS = [FisherDiscriminant(), LeastSquaresClassifier(), NearestMean()]
FIVE = [Perceptron(max_iter=20), HingeSGD(0.01, max_iter=20), *CLOSED_FORMS]
VARIANTS = [
    Perceptron("batch", max_iter=20, keep="best"),
    FisherDiscriminant(priors="empirical"),
    LeastSquaresClassifier(1, solver="gradient"),
    NearestMean(prototypes=2),
]
LMS = LeastSquaresClassifier(solver="lms", max_iter=20)
IRIS = load_iris(return_X_y=True)

IN_ORDER = "A weight scales a row's step, which is not the same as visiting the row again."
BY_ORDER = {
    "check_sample_weight_equivalence_on_dense_data": IN_ORDER,
    "check_sample_weight_equivalence_on_sparse_data": IN_ORDER,
    "check_class_weight_classifiers": "Every heavy training row comes out right, but nothing "
    "widens the margin, so only 84% of new rows go to the heavy class where 87% are asked for.",
}
BY_MEANS = {
    "check_class_weight_classifiers": "Repeating a class's rows does not move its mean, and the "
    "boundary lies midway between the means."
}


def expected_failures(model):
    if isinstance(model, HingeSGD) or getattr(model, "mode", None) == "single":
        return BY_ORDER
    midway = isinstance(model, FisherDiscriminant) and model.priors is None
    return BY_MEANS if midway or isinstance(model, NearestMean) else {}


@parametrize_with_checks(
    [Perceptron(), HingeSGD(), *CLOSED_FORMS, *VARIANTS],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check, request):
    if "check_estimator_sparse" in request.node.name and hasattr(estimator, "partial_fit"):
        # These fit inseparable rows in every sparse format, and look only at shapes.
        estimator = clone(estimator).set_params(max_iter=20)
    check(estimator)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("case", [case for model in FIVE for case in cases(type(model).__name__)])
def test_cases(case, dtype):
    X, y = case_data(case)
    model = getattr(linsep, case["call"])(**case["params"]).fit(X.astype(dtype), y)
    for name, expected in case["expect"].items():
        found = model.predict(X.astype(dtype)) if name == "predict" else getattr(model, f"{name}_")
        assert_close(found, expected, case["rtol"])


@pytest.mark.parametrize("model", [*FIVE, *VARIANTS, LMS], ids=repr)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), k=st.integers(2, 4), d=st.sampled_from([4, 50]))
def test_dense_and_sparse_input_give_one_model(model, seed, k, d):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, d)) * (rng.random((30, d)) < 0.4)
    X[:, 0], X[:, 1] = rng.normal(20, size=30), 0
    y, probes = np.arange(30) % k, rng.normal(size=(9, d))
    sparse = sp.coo_array(X)
    halves = np.tile(sparse.data / 2, 2), np.tile(sparse.coords, 2).astype(np.int64)
    dense = clone(model).fit(X, y).decision_function(probes)
    found = clone(model).fit(sp.coo_array((halves[0], tuple(halves[1])), X.shape), y)
    assert np.abs(found.decision_function(probes) - dense).max() <= 1e-7 * np.abs(dense).max()


@pytest.mark.parametrize("model", [*CLOSED_FORMS, NearestMean(2)], ids=repr)
@settings(max_examples=20)
@given(seed=st.integers(0, 10**6), k=st.integers(2, 4), sparse=st.booleans())
def test_an_offset_changes_no_prediction(model, seed, k, sparse):
    rng = np.random.default_rng(seed)
    y = np.arange(60) % k
    X = rng.normal(size=(60, 4)) + rng.normal(size=(k, 4))[y]
    X = np.c_[X, X[:, 0] + X[:, 1]]  # Once shifted and rounded, this is no longer an exact total.
    shifted = sp.csr_array(X + 1.7e9) if sparse else X + 1.7e9
    expected = clone(model).fit(X, y).predict(X)
    np.testing.assert_array_equal(clone(model).fit(shifted, y).predict(shifted), expected)


@pytest.mark.parametrize("model", [*CLOSED_FORMS, *VARIANTS[:3]], ids=repr)
def test_weights_are_repeated_rows(model):
    X, y = IRIS[0] * 10, IRIS[1]
    repeats = np.arange(150) % 3
    weighted = clone(model).set_params(class_weight={1: 2}).fit(X, y, sample_weight=repeats)
    rows = np.repeat(np.arange(150), repeats * np.where(y == 1, 2, 1))
    repeated = clone(model).fit(X[rows], y[rows])
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-8)
    np.testing.assert_allclose(weighted.intercept_, repeated.intercept_, atol=1e-7)


@pytest.mark.parametrize("model", [FIVE[0], *CLOSED_FORMS, LMS], ids=repr)
def test_schemes_are_their_two_class_fits(model):
    X, y = load_wine(return_X_y=True)
    pairs = [np.isin(y, pair) for pair in combinations(range(3), 2)]
    problems = {"ovr": [(X, y == c) for c in range(3)], "ovo": [(X[p], y[p]) for p in pairs]}
    for scheme, parts in problems.items():
        whole = clone(model).set_params(multi_class=scheme).fit(X, y)
        fits = [clone(model).fit(*part) for part in parts]
        np.testing.assert_allclose(whole.coef_, [fit.coef_[0] for fit in fits], rtol=1e-8)
        np.testing.assert_allclose(whole.intercept_, [fit.intercept_[0] for fit in fits], rtol=1e-8)


@pytest.mark.parametrize("model", FIVE, ids=repr)
def test_any_thread_count_gives_the_same_bits(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 60)), rng.integers(0, 3, 20_000)
    one, three = (clone(model).set_params(n_threads=n).fit(X, y).coef_ for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize(
    "model", [*FIVE, NearestMean(2), Perceptron(max_iter=2, keep="average", trace=True)], ids=repr
)
def test_a_loaded_model_scores_and_carries_on_alike(model, tmp_path):
    model = clone(model).fit(*IRIS)
    linsep.save(model, tmp_path / "model.linsep")
    loaded = linsep.load(tmp_path / "model.linsep")
    if hasattr(model, "partial_fit"):
        model, loaded = model.partial_fit(*IRIS), loaded.partial_fit(*IRIS)
        np.testing.assert_array_equal(loaded.trace_, model.trace_)
    np.testing.assert_array_equal(
        loaded.decision_function(IRIS[0]), model.decision_function(IRIS[0])
    )
    assert loaded.describe() == model.describe()


@pytest.mark.parametrize("model", [*FIVE, *VARIANTS, LMS], ids=repr)
def test_words_and_progress(model, capsys):
    for each in (model, clone(model).fit(*IRIS)):
        lines = each.describe().splitlines()
        assert [line.partition(":")[0] for line in lines] == ["Model", "Objective", "Optimiser"]
    assert capsys.readouterr() == ("", "")
    clone(model).set_params(verbose=True).fit(*IRIS)
    assert "step" in capsys.readouterr().err


@pytest.mark.parametrize("model", [*CLOSED_FORMS, NearestMean(2), LMS], ids=repr)
@pytest.mark.parametrize("width", [2, 9])
def test_constant_and_unsquarable_values(model, width):
    y = [0, 0, 1, 1]
    for X in (np.full((4, width), 0.1), sp.csr_array((4, width))):
        scores = clone(model).fit(X, y).decision_function(X)
        assert np.abs(scores).max() < (1e-2 if model is LMS else 1e-15)
    for size in (1e200, 1e-200):
        with pytest.raises(ValueError, match="Scale the columns"):
            clone(model).fit(np.eye(4, width) * size, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Perceptron("batch", shuffle=True), "no order to shuffle"),
        (Perceptron(learning_rate=0), "learning_rate must be"),
        (HingeSGD(keep="first"), "keep must be"),
        (FisherDiscriminant(ridge=-1), "ridge must be"),
        (FisherDiscriminant(priors="uniform"), "priors must be"),
        (FisherDiscriminant(priors=[0.5, 0.5]), "priors has 2 numbers"),
        (FisherDiscriminant(costs=[1, 0, 1]), "costs must be"),
        (FisherDiscriminant(costs={0: 1, 1: 1}), r"no number for \[2\]"),
        (LeastSquaresClassifier(learning_rate=0.1), "has no steps"),
        (NearestMean(2, multi_class="ovo"), "joint"),
        (NearestMean(10**9), "more than the 150 rows"),
    ],
    ids=repr,
)
def test_options_that_cannot_be_honoured(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*IRIS)


@pytest.mark.parametrize(
    "model",
    [Perceptron(), LeastSquaresClassifier(solver="lms", learning_rate=0.01)],
    ids=repr,
)
def test_ctrl_c_ends_a_fit_that_would_never_end(model):
    before, timer = set(threading.enumerate()), threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_iter=10**12, n_threads=2).fit(IRIS[0], np.arange(150) % 3)
    assert set(threading.enumerate()) <= before | {timer}


def test_small_dense_fits_compile_nothing(tmp_path):
    """Separability and the hard margin are here too, since a new process takes seconds."""
    script = """if True:
        import numba.core.dispatcher, sys
        def refuse(*_): sys.exit("a kernel was called")
        numba.core.dispatcher.Dispatcher.compile = refuse

        from sklearn.datasets import load_breast_cancer, load_iris
        from linsep import HardMarginSVM, separability, verify
        X, y = load_breast_cancer(return_X_y=True)
        assert verify(separability(X, y, weak=True), X, y).ok
        assert verify(HardMarginSVM().fit(X, y), X, y).ok

        from linsep import Perceptron, HingeSGD, NearestMean
        from linsep import FisherDiscriminant, LeastSquaresClassifier
        for model in [
            Perceptron(keep="best"), HingeSGD(multi_class="joint", max_iter=50), NearestMean(2),
            FisherDiscriminant(), LeastSquaresClassifier(solver="lms", max_iter=50),
        ]:
            model.fit(*load_iris(return_X_y=True))
    """
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-Wignore", "-c", script], env=environment, check=True)
    assert not list(tmp_path.rglob("*.nbi"))
