"""Fisher, least squares and the nearest mean give on blocks what they give in memory."""

import numpy as np
import pytest
from sklearn.base import clone

from linsep import FisherDiscriminant, LeastSquaresClassifier, NearestMean
from tests.blocks.cutting import hard_case, in_blocks, sorted_by_class, three_classes

MODELS = [
    FisherDiscriminant(),
    FisherDiscriminant(ridge=3, priors="empirical", multi_class="ovo"),
    FisherDiscriminant(ridge=0, multi_class="ovr", class_weight="balanced"),
    LeastSquaresClassifier(),
    LeastSquaresClassifier(ridge=2, targets="fisher", multi_class="ovo"),
    NearestMean(),
    NearestMean(multi_class="ovr"),
]


def one_row_class():
    X, y = three_classes(50)
    y[0] = "d"
    return X, y


DATA = {
    "sorted": lambda: sorted_by_class(*three_classes(3000)),
    "collinear": lambda: hard_case("rare categories"),
    "offset": lambda: hard_case("offset and unscaled"),
    "one-row class": one_row_class,
    "wide": lambda: (np.random.default_rng(0).normal(size=(12, 30)), np.arange(12) % 2),
}


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("data", DATA)
def test_blocks_give_the_in_memory_model(model, data):
    X, y = DATA[data]()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    blocks = in_blocks(X, y, weights)
    ours, theirs = clone(model).fit(blocks, None), clone(model).fit(X, y, sample_weight=weights)
    scores = theirs.decision_function(X)
    np.testing.assert_allclose(ours.decision_function(X), scores, atol=1e-6 * abs(scores).max())
    for name in ("criterion_", "residual_", "means_"):
        if hasattr(theirs, name):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-9)
    assert blocks.traffic.passes == 2


def test_what_needs_all_rows_is_refused_by_name():
    X, y = three_classes(100)
    with pytest.raises(ValueError, match="prototypes=2 needs all the rows"):
        NearestMean(prototypes=2).fit(in_blocks(X, y), None)
    with pytest.raises(ValueError, match='solver="lms" needs all the rows'):
        LeastSquaresClassifier(solver="lms").fit(in_blocks(X, y), None)
    with pytest.raises(ValueError, match="A target for each row needs all the rows"):
        LeastSquaresClassifier().fit(in_blocks(X, y), None, targets=np.ones(100))
    with pytest.raises(ValueError, match="scatter of 4 columns"):
        FisherDiscriminant().fit(in_blocks(X, y, memory=100), None)
