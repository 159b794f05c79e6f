"""Fits on a device, judged by the checker and by the objective's definition on the host."""

import tracemalloc
from fractions import Fraction

import array_api_strict as strict
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import linsep
from linsep import LogisticRegression, SoftMarginSVM, compat, verify
from linsep.data import foreign
from linsep.data.device import DeviceMatrix
from linsep.data.storage import as_matrix
from linsep.runtime.arrays import to_host
from linsep.solvers.reductions import THINNING
from tests.certified.hard_grid import AWKWARD
from tests.certified.oracle import objective_of, random_problem
from tests.support import LOSSES, data_file, estimator


def raw_problem(n_rows, n_columns, n_classes=2, seed=0):
    """Columns from thousandths to tens of thousands, and one far from 0."""
    X, y, weights = random_problem(seed, n_rows, n_columns, n_classes)
    X[:, :3] = X[:, :3] * [1e-3, 1e4, 1] + [0, 0, 1e5]
    return X, y, weights


def scaled_problem(n_rows, n_columns, n_classes=2, seed=0):
    X, y, weights = random_problem(seed, n_rows, n_columns, n_classes)
    return (X - X.mean(axis=0)) / X.std(axis=0), y, weights


def assert_proved(model, device, X, y, weights=None, **extra):
    given = {name: device.array(values) for name, values in extra.items()}
    on_device = None if weights is None else device.array(weights)
    model.fit(device.array(X), device.array(y), on_device, **given)
    assert type(model.coef_) is np.ndarray
    assert model.certificate_.certified
    assert verify(model, X, y, weights, **extra)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("problem", [raw_problem, scaled_problem])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((80, 5), "float64"), ((12_000, 12), "float32"), ((40, 300), "float32")]
)
def test_two_classes(device, loss, problem, shape, dtype):
    X, y, weights = problem(*shape)
    X, model = X.astype(dtype), estimator(loss)
    assert_proved(model, device, X, y, weights)
    true = objective_of(model, X.astype(float), y, weights)
    assert model.certificate_.objective == pytest.approx(true, rel=1e-8)


@pytest.mark.parametrize("problem", [raw_problem, scaled_problem])
@pytest.mark.parametrize(
    ("loss", "scheme", "shape"),
    [
        ("logistic", "joint", (90, 4)),
        ("logistic", "joint", (3000, 20)),
        ("logistic", "ovr", (7000, 20)),
        ("squared_hinge", "ovr", (7000, 20)),
        ("hinge", "ovr", (90, 4)),
        ("hinge", "joint", (90, 4)),
        ("squared_hinge", "ovo", (90, 4)),
    ],
)
def test_several_classes(device, problem, loss, scheme, shape):
    X, y, _ = problem(*shape, n_classes=3)
    assert_proved(estimator(loss, multi_class=scheme), device, X.astype(np.float32), y)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("problem", [raw_problem, scaled_problem])
def test_many_labels(device, loss, problem):
    X, y, _ = problem(200, 6, n_classes=3)
    assert_proved(estimator(loss), device, X, np.column_stack([y == 0, y > 1]))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1, "C": 0.1},
        {"bounds": (0, None), "penalty_factor": {1: 3.0}},
        {"fit_intercept": False, "class_weight": "balanced"},
    ],
    ids=str,
)
def test_options(device, loss, options):
    X, y, _ = scaled_problem(100, 5)
    assert_proved(estimator(loss, **options), device, X, y, offset=X[:, 0] ** 2)


@pytest.mark.parametrize("loss", LOSSES)
def test_several_blocks_rows_of_no_weight_and_a_warm_start(device, small_blocks, loss):
    X, y, weights = raw_problem(700, 4)
    weights[::5] = 0
    model = estimator(loss, warm_start=True)
    for C in 1, 2:
        assert_proved(model.set_params(C=C), device, X.astype(np.float32), y, weights)


@pytest.mark.parametrize("C", [0.01, 1.0, 100.0, 1e6])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_real_tables(device, name, C):
    data_file("a9a.libsvm")
    X, y = AWKWARD[name]()
    assert_proved(SoftMarginSVM(C=C), device, X.toarray() if sp.issparse(X) else X, y == y[0])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_half_precision(device, dtype, loss):
    if not hasattr(device.xp, dtype):
        pytest.skip(f"{device.name} has no {dtype}; PyTorch has, with LINSEP_DEVICE=torch:cpu")
    X, y, _ = scaled_problem(12_000, 12)
    half = device.xp.astype(device.array(X), getattr(device.xp, dtype))
    model = estimator(loss).fit(half, y)
    assert verify(model, to_host(device.xp.astype(half, device.xp.float64)), y)


def test_enclosures_hold_the_exact_sums(device, small_blocks):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(600, 3)) * 10.0 ** rng.integers(-8, 8, (600, 3))).astype(np.float32)
    matrix = as_matrix(foreign.DeviceRows(device.array(X)))
    assert len(matrix.parts()) > 1
    exact = np.vectorize(Fraction)
    Z = np.column_stack([exact(X.astype(float)) - exact(matrix.centre), np.ones(600, object)])
    theta, u = rng.normal(size=(2, 4)), rng.normal(size=(2, 600))
    for found, true in (
        (matrix.enclose_times(theta), exact(theta) @ Z.T),
        (matrix.enclose_transpose_times(device.array(u)), exact(u) @ Z),
    ):
        value, error, magnitude = map(to_host, found)
        assert (abs(exact(value) - true) <= exact(error)).all()
        assert (error < 1e-13 * magnitude).all()


def test_a_coarse_search_cannot_make_a_false_proof(device, monkeypatch):
    """Products of floats keep three digits here, as they do in TF32."""
    exact, coarse_calls = DeviceMatrix.transpose_times, []

    def coarse(matrix, u):
        v = exact(matrix, u)
        if u.dtype != device.xp.float32:
            return v
        coarse_calls.append(True)
        return v + 1e-3 * np.sqrt(matrix.n_rows) * np.cos(1e6 * v)

    monkeypatch.setattr(DeviceMatrix, "transpose_times", coarse)
    X, y, _ = scaled_problem(12_000, 12)
    assert_proved(LogisticRegression(), device, X.astype(np.float32), y)
    assert coarse_calls


@pytest.mark.parametrize(("loss", "k"), [*((loss, 2) for loss in LOSSES), ("logistic", 3)])
def test_few_bytes_cross(device, crossings, loss, k):
    """The labels and costs go, the multipliers come back, and each step moves a few columns."""
    X, y, _ = scaled_problem(40_000, 12, k)
    model = estimator(loss).fit(device.array(X), y)
    n_rows, n_planes = len(X), len(model.coef_)
    targets = multipliers = 8 * n_planes * n_rows
    costs, labels = 8 * n_rows, n_rows * (1 if k == 2 else 8)
    sample = [8 * n_rows // THINNING] * 2  # Its positions, and its costs.
    long = [size for size in crossings if size >= n_rows]
    assert long == [targets, costs, labels, *sample, multipliers]
    hessian = 8 * (model.coef_.size + n_planes) ** 2
    assert sum(crossings) - sum(long) <= 2 * hessian * model.n_iter_ + n_rows


@pytest.mark.parametrize("k", [2, 3])
def test_answers_are_on_the_device(device, small_blocks, k):
    X, y, weights = random_problem(0, 700, 4, k)
    X, y = X.astype(np.float32), 10 * y
    model, there = LogisticRegression().fit(X, y), device.array(X)
    for name in "predict", "decision_function", "predict_proba", "predict_log_proba":
        answer = getattr(model, name)(there)
        assert (type(answer), answer.device) == (type(there), there.device)
        assert to_host(answer) == pytest.approx(getattr(model, name)(X), rel=1e-9)
    accuracy = model.score(there, device.array(y), device.array(weights))
    assert accuracy == model.score(X, y, weights)
    assert model.predict_or_reject(there, 0.1).tolist() == model.predict_or_reject(X, 0.1).tolist()
    assert set(model.fit(there, y.astype(str)).predict(there)) == set(y.astype(str))


def test_x_is_not_changed(device):
    X, y, _ = raw_problem(80, 4)
    there = device.array(X)
    LogisticRegression().fit(there, y)
    assert np.array_equal(to_host(there), X)


def test_a_budget_is_kept(device):
    X, y, _ = scaled_problem(300, 4)
    for loss in LOSSES:
        with pytest.warns(ConvergenceWarning, match="budget"):
            assert estimator(loss, max_iter=1).fit(device.array(X), y).n_iter_ == 1


def test_compat_fits_there_too(device):
    X, y, _ = scaled_problem(80, 4)
    for model in compat.LinearSVC(), compat.LogisticRegression():
        assert_proved(model, device, X, y)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(C=np.inf),
        SoftMarginSVM(penalty_factor={0: 0}),
        linsep.HardMarginSVM(),
        linsep.Perceptron(),
        linsep.FisherDiscriminant(),
        linsep.PathCV(),
        compat.LogisticRegressionCV(),
    ],
    ids=repr,
)
def test_what_needs_the_host_is_refused(device, crossings, model):
    X, y, _ = scaled_problem(80, 4)
    with pytest.raises(ValueError, match=r"needs an X that NumPy can read.*X\.cpu\(\)"):
        clone(model).fit(device.array(X), y)
    assert not crossings


def test_proofs_are_checked_on_the_host(device):
    X, y, _ = scaled_problem(80, 4)
    with pytest.raises(ValueError, match=r"X\.cpu\(\)"):
        verify(LogisticRegression().fit(X, y), device.array(X), y)
    with pytest.raises(ValueError, match=r"X\.cpu\(\)"):
        linsep.separability(device.array(X), y)


def test_bad_input(device, small_blocks):
    X, y, _ = scaled_problem(700, 4)
    model = LogisticRegression().fit(X, y)
    with pytest.raises(ValueError, match="has 3 features"):
        model.predict(device.array(X[:, :3]))
    for bad, message in (X[:, 0], "shape"), (X[:0], "shape"), (X.astype(int), "real floats"):
        with pytest.raises(ValueError, match=message):
            model.fit(device.array(bad), y)
    X[650, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 650, column 2"):
        model.fit(device.array(X), y)


def test_a_device_without_doubles_is_refused():
    X = strict.asarray(np.eye(2, dtype=np.float32), device=strict.Device("no_float64"))
    with pytest.raises(ValueError, match="has no float64"):
        LogisticRegression().fit(X, [0, 1])


def test_too_little_memory_is_explained(device, monkeypatch):
    def fail(*_):
        raise type("OutOfMemoryError", (RuntimeError,), {})

    monkeypatch.setattr(DeviceMatrix, "_block", fail)
    with pytest.raises(MemoryError, match="ran out of memory"):
        LogisticRegression().fit(device.array(np.eye(2)), [0, 1])


def test_x_is_never_widened_whole(monkeypatch):
    """The simulated device keeps its arrays in NumPy, whose memory can be traced."""
    monkeypatch.setattr(foreign, "HOST_BLOCK", 1 << 16)
    X, y, weights = scaled_problem(20_000, 100)
    weights[0] = 0
    there = strict.asarray(X.astype(np.float32), device=strict.Device("device1"))
    tracemalloc.start()
    try:
        LogisticRegression().fit(there, y, weights)
        assert tracemalloc.get_traced_memory()[1] < 0.75 * 4 * X.size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
def test_arrays_on_the_host_take_numpys_path_with_no_copy(library):
    xp = pytest.importorskip(library, reason=f"{library} is not installed")
    X, y, _ = scaled_problem(80, 4)
    given = xp.asarray(X).requires_grad_() if library == "torch" else xp.asarray(X)
    with foreign.where_it_lives(given) as view:
        assert np.shares_memory(view, X)
    model = LogisticRegression().fit(given, xp.asarray(y))
    assert np.array_equal(model.coef_, LogisticRegression().fit(X, y).coef_)
    assert type(model.predict(given)) is type(given)
    assert verify(model, given, xp.asarray(y))
