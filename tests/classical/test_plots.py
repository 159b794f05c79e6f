"""What the pictures hold, read back from their axes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from linsep import (
    FisherDiscriminant,
    Hyperplane,
    LeastSquaresClassifier,
    NearestMean,
    Perceptron,
    SoftMarginSVM,
    plot,
    separability,
)

XOR = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]]), np.array([1, 1, -1, -1])
THREE = np.array([[1, 0], [0, 1], [1, 1]]), np.array([1, -1, 1])
IRIS = load_iris(return_X_y=True)


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_an_svm_gets_its_boundary_margins_and_support_vectors(ax):
    X, y = IRIS[0][50:, 2:], IRIS[1][50:]
    svm, plane = SoftMarginSVM().fit(X, y), Hyperplane([1, 0], -5)
    assert plot.boundary([svm, plane], X, y, ax=ax) is ax
    *of_svm, upright = (line.get_xydata() for line in ax.lines)
    scores = [svm.decision_function(ends) for ends in of_svm]
    np.testing.assert_allclose(scores, [[0, 0], [-1, -1], [1, 1]], atol=1e-9)
    assert upright[:, 0].tolist() == [5, 5]
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), X[svm.support_])
    assert ax.get_aspect() == 1
    assert legend(ax) == ["1", "2", "SoftMarginSVM", "Hyperplane"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_curved_boundary_on_a_frame(frame, ax):
    X, y = frame({"a": [0, 2, -2, 0, 0], "b": [0, 0, 0, 2, -2]}), [0, 1, 1, 1, 1]
    model = make_pipeline(PolynomialFeatures(2), LeastSquaresClassifier()).fit(X, y)
    plot.boundary(model, X, y, ax)
    curve = ax.collections[-1].get_paths()[0].vertices
    np.testing.assert_allclose(np.linalg.norm(curve, axis=1), 2**0.5, rtol=1e-3)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_the_boundaries_of_three_classes_lie_where_the_top_two_tie(ax):
    X, y = IRIS[0][:, :2], IRIS[1]
    model = NearestMean().fit(X, y)
    plot.boundary(model, sp.csr_array(X), y, ax)
    scores = np.sort(model.decision_function(ax.collections[-1].get_paths()[0].vertices))
    assert (scores[:, -1] - scores[:, -2]).max() < 0.02


def test_one_column_shows_the_score(ax):
    plot.boundary({"half": Hyperplane([2], -1)}, [[0], [1]], [0, 1], ax)
    assert ax.lines[-1].get_xdata() == pytest.approx([0.5, 0.5])


def test_labels_stay_text(ax):
    y = np.array(["$\\nonsense$", "_hidden", "_hidden"])
    plot.boundary(NearestMean().fit(THREE[0], y), THREE[0], y, ax)
    ax.figure.draw_without_rendering()
    assert legend(ax)[:2] == ["$\\nonsense$", "_hidden"]


def test_a_trace_and_its_bound(ax):
    plot.trace(Perceptron(trace=True).fit(*THREE), *THREE, ax=ax)
    assert ax.lines[0].get_ydata().tolist() == [0, 1, 2, 3, 3, 4, 4, 4, 4, 4]
    assert ax.lines[-1].get_ydata() == pytest.approx([13.5, 13.5])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("data", "last"), [(XOR, "end of a sweep"), (IRIS, "2 against the rest")], ids=["xor", "iris"]
)
def test_a_trace_with_no_bound(data, last, ax):
    plot.trace(Perceptron(trace=True, max_iter=3).fit(*data), *data, ax=ax)
    assert legend(ax)[-1] == last


@pytest.mark.parametrize("first_row", [0, 50])
def test_a_projection_puts_the_errors_on_the_wrong_side(first_row, ax):
    X, y = IRIS[0][first_row:], IRIS[1][first_row:]
    model = FisherDiscriminant().fit(X, y)
    plot.projection(model, X, y, ax)
    counts, edges, _ = ax.patches[-1].get_data()
    assert counts.sum() == 50
    assert counts[edges[:-1] < 0].sum() == np.sum(model.predict(X[y == 2]) != 2) > 0


def test_the_witness_of_xor(ax):
    plot.witness(separability(*XOR), *XOR, ax)
    assert [text.get_text() for text in ax.texts] == ["0.5"] * 4
    assert ax.collections[-1].get_offsets().tolist() == [[0, 0]]


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
@pytest.mark.parametrize("width", [1, 4])
def test_a_witness_in_any_number_of_columns(width, store, ax):
    X, y = store(IRIS[0][50:, :width]), IRIS[1][50:]
    proof = separability(X, y)
    plot.witness(proof, X, y, ax)
    ringed, mean = (dots.get_offsets() for dots in ax.collections[-2:])
    np.testing.assert_allclose(np.dot(proof.witness.rounded_weights, ringed) / 2, mean[0])


def test_refusals(ax):
    with pytest.raises(ValueError, match="X has 4"):
        plot.boundary(NearestMean().fit(*IRIS), *IRIS, ax)
    with pytest.raises(ValueError, match="trace=True"):
        plot.trace(Perceptron().fit(*THREE), ax=ax)
    with pytest.raises(ValueError, match="no witness"):
        plot.witness(separability(*THREE), *THREE, ax)
    with pytest.raises(ValueError, match="other data"):
        plot.witness(separability(*XOR), XOR[0] ** [1, 2] + np.eye(4, 2), XOR[1], ax)
