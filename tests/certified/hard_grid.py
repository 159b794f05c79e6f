"""The problems of the hard grid. `python -m benchmarks.grid` fits them all, and the tests a few."""

import time
import warnings
from functools import partial
from itertools import product

import numpy as np
from sklearn.datasets import load_breast_cancer, load_svmlight_file

from linsep import verify
from tests.datasets import DATA, beside, counts, fashion, many_levels, standardised, table, tfidf
from tests.support import LOSSES, estimator

CS = (1e-4, 1e-2, 1.0, 100.0, 1e4)


def scaled_table(name):
    X, y = table(name)
    return standardised(X), y


def sets():
    """Each set's name, loader and values of C."""
    for path in sorted(DATA.iterdir()):
        if path.suffix in (".csv", ".parquet", ".libsvm"):
            yield f"{path.stem}-raw", partial(table, path.name), CS
            yield f"{path.stem}-scaled", partial(scaled_table, path.name), CS
    for name in ("sms_spam", "news20"):
        yield f"{name}-counts", partial(counts, name), CS[:-1]
    for name in ("sms_spam", "news20", "news20_bigram"):
        yield f"{name}-tfidf", partial(tfidf, name), CS[:-1]


def _one_class(name, label):
    X, y = table(name)
    return X, y == label


def _offset_banknote():
    X, y = table("banknote.csv")
    return X + 1.7e9, y


# Ordinary problems on which Newton's method alone is known to fail.
AWKWARD = {
    "cancer-raw": partial(load_breast_cancer, return_X_y=True),
    "banknote-offset": _offset_banknote,
    "shuttle-rare-class": partial(_one_class, "shuttle.parquet", "Fpv.Close"),
    "letter-w-is-zero": partial(_one_class, "letter.parquet", "E"),
    "a9a-repeated-rows": lambda: load_svmlight_file(DATA / "a9a.libsvm"),
}


def loss_suite(loss):
    for name, load, Cs in sets():
        for side, C in product(("largest", "rarest"), Cs):
            yield name, load, side, {"loss": loss, "C": C}
    for (name, load), C in product(AWKWARD.items(), (0.01, 1.0, 100.0, 1e6)):
        yield name, load, "all", {"loss": loss, "C": C}


def sparsity_suite():
    for name, load, _ in sets():
        if name.endswith(("-scaled", "-tfidf")):
            for side, loss, ratio in product(("largest", "rarest"), LOSSES, (0.5, 1.0)):
                yield name, load, side, {"loss": loss, "l1_ratio": ratio}


# Sparse rows with a few dense, large columns, and categories with thousands of levels.
MIXED = {
    "levels": partial(many_levels, 20_000),
    "levels+income": lambda: beside(many_levels(20_000), 2e4, 1.2e5),
    "skewed-levels": partial(many_levels, 20_000, (5000, 2000, 300, 20, 5), is_skewed=True),
    "sms+time": lambda: beside(counts("sms_spam"), 1.7e9, 1.73e9),
    "news20+price": lambda: beside(counts("news20"), 5, 2000),
}


def mixed_suite():
    for (name, load), loss in product(MIXED.items(), LOSSES):
        for C in (0.01, 1.0, 30.0):
            yield name, load, "largest", {"loss": loss, "C": C}
        yield name, load, "largest", {"loss": loss, "C": 0.1, "l1_ratio": 1.0}


def classes_suite():
    many_classes = {
        "letter-scaled": partial(scaled_table, "letter.parquet"),
        "news20-tfidf": partial(tfidf, "news20"),
        "fashion": fashion,
    }
    for (name, load), loss, scheme in product(many_classes.items(), LOSSES, ("ovr", "joint")):
        if (loss, scheme) != ("squared_hinge", "joint"):
            yield name, load, "all", {"loss": loss, "multi_class": scheme}
    # Some posts are very long, and some were filed under two classes.
    for loss, C in product(LOSSES, (1.0, 10.0)):
        yield "news20-counts", partial(counts, "news20"), "all", {"loss": loss, "C": C}


SUITES = {loss: partial(loss_suite, loss) for loss in LOSSES} | {
    "l1": sparsity_suite,
    "mixed": mixed_suite,
    "classes": classes_suite,
}


def labels_for(y, side):
    """One class against the rest. With two classes the rarest is the largest over again: None."""
    if side == "all":
        return y
    classes, sizes = np.unique(y, return_counts=True)
    if side == "rarest" and classes.size == 2:
        return None
    return y == classes[sizes.argmax() if side == "largest" else sizes.argmin()]


def fit_and_verify(X, y, parameters):
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model = estimator(**parameters).fit(X, y)
    seconds, certificate = time.perf_counter() - start, model.certificate_
    return {
        "status": certificate.status,
        "verified": verify(model, X, y).ok,
        "gap": certificate.gap,
        "objective": certificate.objective,
        "seconds": seconds,
        "steps": model.n_iter_,
        "solver": certificate.solver,
    }
