import math
import pickle

import clarabel
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from linsep import HardMarginSVM, NotSeparableError, verify
from tests.support import assert_close, case_data, cases

# These checks fit labels that no plane separates, which must raise. The tests below cover their
# ground with separable data.
INSEPARABLE_CHECKS = {
    "check_class_weight_classifiers",
    "check_classifier_data_not_an_array",
    "check_classifiers_train",
    "check_dict_unchanged",
    "check_dont_overwrite_parameters",
    "check_dtype_object",
    "check_estimator_sparse_array",
    "check_estimator_sparse_matrix",
    "check_estimator_sparse_tag",
    "check_estimators_dtypes",
    "check_estimators_nan_inf",
    "check_f_contiguous_array_estimator",
    "check_fit2d_predict1d",
    "check_fit_check_is_fitted",
    "check_fit_idempotent",
    "check_fit_score_takes_y",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_n_features_in",
    "check_n_features_in_after_fitting",
    "check_positive_only_tag_during_fit",
    "check_sample_weights_list",
    "check_sample_weights_not_an_array",
    "check_sample_weights_pandas_series",
    "check_supervised_y_2d",
}


def planted(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    scores = X @ rng.normal(size=d)
    return X, scores > np.median(scores)


def optimum_by_clarabel(X, y, penalize_intercept):
    Z = np.column_stack([X, np.ones(len(X))]) * np.where(y, 1, -1)[:, None]
    P = sp.diags([1.0] * X.shape[1] + [float(penalize_intercept)], format="csc")
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    problem = P, np.zeros(Z.shape[1]), sp.csc_matrix(-Z), -np.ones(len(Z))
    cones = [clarabel.NonnegativeConeT(len(Z))]
    return clarabel.DefaultSolver(*problem, cones, settings).solve().obj_val


@pytest.mark.parametrize(
    ("penalize", "w", "b", "objective", "geometric", "augmented"),
    [(False, 1 / 3, 2 / 3, 1 / 18, 3, 3 / math.sqrt(5)), (True, 0.5, 0.5, 0.25, 2, math.sqrt(2))],
)
def test_the_two_intercepts_give_two_planes(penalize, w, b, objective, geometric, augmented):
    X, y = [[1.0], [-5.0]], [1, -1]
    model = HardMarginSVM(penalize_intercept=penalize).fit(X, y)
    (plane,) = model.hyperplanes_
    found = *plane.w, plane.b, model.certificate_.objective, model.margin_
    assert_allclose(found, [w, b, objective, geometric], rtol=1e-12)
    assert plane.augmented_margin(X, y) == pytest.approx(augmented)
    assert model.certificate_.lower_bound <= objective <= model.certificate_.objective


@pytest.mark.parametrize("case", cases("HardMarginSVM"))
def test_cases(case):
    (X, y), expect, model = case_data(case), dict(case["expect"]), HardMarginSVM(**case["params"])
    if "raises" in expect:
        with pytest.raises(NotSeparableError):
            model.fit(X, y)
        return
    assert verify(model.fit(X, y), X, y).ok
    assert model.predict(X).tolist() == expect.pop("predict", y.tolist())
    for name, value in expect.items():
        assert_close(getattr(model, f"{name}_"), value, case["rtol"])


def test_wine_against_the_rest():
    model = HardMarginSVM().fit(*load_wine(return_X_y=True))
    assert_allclose(model.margin_, [0.3430247, 0.1889862, 0.2976241], atol=5e-8)


@given(st.integers(2, 60), st.integers(1, 12), st.booleans(), st.integers(0, 10**6))
def test_agrees_with_clarabel(n, d, penalize, seed):
    X, y = planted(n, d, seed)
    X += 2
    model = HardMarginSVM(penalize_intercept=penalize).fit(X, y)
    expected = optimum_by_clarabel(X, y, penalize)
    assert model.certificate_.objective == pytest.approx(expected, rel=1e-5, abs=1e-7)
    assert model.margin_ == pytest.approx(model.hyperplanes_[0].geometric_margin(X, y))


@given(st.integers(0, 10**6), st.booleans())
def test_many_rows_on_the_margin(seed, penalize):
    rng = np.random.default_rng(seed)
    X = np.vstack([np.zeros(4), np.ones(4), rng.integers(0, 2, (60, 4))])
    y = X.sum(axis=1) > rng.integers(0, 4)
    model = HardMarginSVM(penalize_intercept=penalize).fit(X, y)
    assert model.certificate_.gap < 1e-10
    expected = optimum_by_clarabel(X, y, penalize)
    assert model.certificate_.objective == pytest.approx(expected, rel=1e-6)


def test_the_support_vectors_lie_on_the_margin_and_make_the_plane():
    X, y = planted(2000, 6)
    model = HardMarginSVM().fit(X, y)
    assert_allclose(abs(model.decision_function(X[model.support_])), 1)
    assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_)


def test_offsets_and_uneven_scales_are_certified():
    X, y = planted(300, 8)
    moved = X + 1.7e9
    margins = [HardMarginSVM().fit(data, y).margin_ for data in (moved, moved - 1.7e9)]
    assert margins[0] == pytest.approx(margins[1], rel=1e-6)
    assert HardMarginSVM().fit(X * np.logspace(-4, 4, 8), y).certificate_.certified


def test_a_margin_beyond_doubles_is_found_but_not_certified():
    X = np.array([[1e9, 1e-9], [-2e9, 1e-9], [2e9, -1e-9], [-1e9, -1e-9], [0, 5e-9]])
    with pytest.warns(ConvergenceWarning, match="precision"):
        model = HardMarginSVM().fit(X, [1, 1, 0, 0, 1])
    assert model.margin_ == pytest.approx(1e-9, rel=1e-9, abs=0)


def test_every_storage_gives_one_plane():
    X, y = planted(50, 4)
    X = X.astype(np.float32)
    X.flags.writeable = False
    expected = HardMarginSVM().fit(X.astype(float), y).coef_
    for stored in (X, np.asfortranarray(X), sp.coo_matrix(X), pd.DataFrame(X)):
        assert_allclose(HardMarginSVM().fit(stored, y).coef_, expected, rtol=1e-9)


def test_wide_sparse_rows_agree_with_dense_ones():
    X = sp.random_array((520, 3000), density=0.01, rng=0, format="csr")
    y = np.arange(520) % 2
    model = HardMarginSVM().fit(X, y)
    assert verify(model, X, y).ok
    assert model.margin_ == pytest.approx(HardMarginSVM().fit(X.toarray(), y).margin_, rel=1e-6)


def test_weights_matter_only_where_they_are_zero():
    X, y = np.array([[0.0], [1], [5], [4], [9]]), np.array([0, 0, 0, 1, 1])
    model = HardMarginSVM(class_weight="balanced").fit(X, y, sample_weight=[1, 7, 0, 0.1, 2])
    assert (model.margin_, model.support_.tolist()) == (pytest.approx(1.5), [1, 3])
    with pytest.raises(NotSeparableError) as raised:
        model.fit(X, y, sample_weight=[0, 1, 1, 1, 1])
    assert verify(raised.value.proof, X, y, sample_weight=[0, 1, 1, 1, 1]).ok


def test_pairs_can_have_a_margin_where_a_class_has_none():
    X, y = np.array([[0.0], [1], [3], [4], [8], [9]]), list("aabbcc")
    model = HardMarginSVM(multi_class="ovo").fit(X, y)
    assert_allclose(model.margin_, [1, 3.5, 2])
    assert model.predict(X).tolist() == y
    with pytest.raises(NotSeparableError, match="'b' from the rest"):
        HardMarginSVM().fit(X, y)


@pytest.mark.parametrize("scheme", ["ovr", "ovo"])
def test_the_error_carries_a_proof_that_verifies(scheme):
    X, y = load_iris(return_X_y=True)
    with pytest.raises(NotSeparableError, match="SoftMarginSVM") as raised:
        HardMarginSVM(multi_class=scheme).fit(X, y)
    error = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(error, ValueError)
    assert error.proof.verdict == "inseparable"
    assert verify(error.proof, X, y).ok


def test_a_time_limit_warns():
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = HardMarginSVM(time_limit=1e-9).fit(*planted(50, 3))
    assert model.certificate_.status == "budget"


def test_it_works_inside_scikit_learn():
    X, y = planted(60, 3)
    pipeline = make_pipeline(StandardScaler(), HardMarginSVM())
    search = GridSearchCV(pipeline, {"hardmarginsvm__penalize_intercept": [False, True]}, cv=3)
    assert pickle.loads(pickle.dumps(search.fit(X, y))).score(X, y) == 1
    assert CalibratedClassifierCV(HardMarginSVM(), cv=2).fit(X, y).score(X, y) > 0.9
    model = HardMarginSVM().fit(X, y)
    assert np.array_equal(clone(model).fit(X, y).coef_, model.coef_)
    with pytest.raises(ValueError, match="expecting 3 features"):
        model.predict(X[:, :2])


def test_refusals():
    with pytest.raises(ValueError, match="one class"):
        HardMarginSVM().fit([[0], [1]], [1, 1])
    with pytest.raises(ValueError, match="multi_class must be"):
        HardMarginSVM(multi_class="joint").fit([[0], [1]], [0, 1])


def test_it_describes_itself():
    assert "subject to" in HardMarginSVM().describe()
    assert "proved within" in HardMarginSVM().fit([[0], [1]], [0, 1]).describe()


def _caused_by_overlap(error):
    return error is not None and (
        isinstance(error, NotSeparableError) or _caused_by_overlap(error.__context__)
    )


def test_estimator_checks_fail_only_for_inseparable_data():
    results = check_estimator(HardMarginSVM(), on_fail=None, on_skip=None)
    failed = [result for result in results if result["status"] == "failed"]
    assert all(_caused_by_overlap(result["exception"]) for result in failed)
    assert {result["check_name"] for result in failed} <= INSEPARABLE_CHECKS
