"""Problems drawn at random, as users meet them, fitted by linsep and by scikit-learn's defaults.

    python -m benchmarks.survey [GROUP ...] [--seed N] [--count N]

A draw is a data set, a number of rows, two classes or all, raw or scaled, a storage, C and a loss.
"""

import argparse
import time
import warnings
from functools import cache, partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import maxabs_scale
from sklearn.svm import LinearSVC

import linsep
from benchmarks.workloads import definitions
from tests.datasets import beside, counts, fashion, many_levels, standardised, table
from tests.support import LOSSES, estimator

# The most entries in a draw. The workloads cover larger data.
MOST_ENTRIES = 3_000_000
LEAST_ROWS = 150
CS = (0.01, 0.1, 1, 1, 1, 10)
STORAGES = ("C", "C", "F", "float32")
# Seconds that nobody notices, added to both sides.
GRACE = 0.002


def tables(names):
    return {name: partial(table, name) for name in names.split()}


def bundled(*names):
    return {name: partial(getattr(datasets, f"load_{name}"), return_X_y=True) for name in names}


TEXT = {name: partial(counts, name) for name in ("news20", "sms_spam")}
USUAL = {
    **tables("adult.csv covertype_sample.parquet fars.parquet letter.parquet"),
    **tables("leukemia.csv sonar.csv spambase.csv"),
    **TEXT,
    **bundled("digits", "wine"),
    "fashion": partial(fashion, "t10k"),
}
GROUPS = {
    "usual": USUAL,
    "other": {
        **tables("a9a.libsvm banknote.csv heart_scale.libsvm htru2.parquet ionosphere.csv"),
        **tables("penguins.csv shuttle.parquet skin.parquet"),
        **bundled("breast_cancer", "iris"),
        "news20_bigram": partial(counts, "news20_bigram"),
    },
    "embeddings": {"wordnet": definitions},
    "mixed": {
        "levels": partial(many_levels, 60_000),
        "levels+income": lambda: beside(many_levels(60_000, (3000, 400, 10)), 2e4, 1.2e5),
        "skewed levels": partial(many_levels, 60_000, (5000, 2000, 300, 20, 5), is_skewed=True),
        "sms+time": lambda: beside(counts("sms_spam"), 1.7e9, 1.73e9),
        "news20+price": lambda: beside(counts("news20"), 5, 2000),
    },
    "l1": USUAL,
}


class Draw(NamedTuple):
    title: str
    X: object
    y: np.ndarray
    ours: object
    theirs: object


def draws(group, seed, count):
    random, names = np.random.default_rng(seed), sorted(GROUPS[group])
    load = cache(lambda name: GROUPS[group][name]())
    for number in range(count):
        name = names[number % len(names)]
        X, y = some_rows(random, *load(name))
        form, X = some_form(random, X, is_text=group != "mixed")
        C = float(random.choice(CS))
        loss = str(random.choice(LOSSES[1:] if group == "l1" else LOSSES))
        title = f"{name} {X.shape[0]}x{X.shape[1]} k={y.max() + 1} {form} {loss} C={C:g}"
        yield Draw(title, X, y, *rivals(loss, C, group == "l1"))


def some_rows(random, X, labels):
    """From a twentieth of the most rows allowed to all of them, evenly on a log scale."""
    most = min(X.shape[0], int(MOST_ENTRIES * X.shape[0] / X.size))
    least = max(most / 20, min(most, LEAST_ROWS))
    order = random.permutation(X.shape[0])
    rows = order[: int(np.exp(random.uniform(np.log(least), np.log(most) + 1e-9)))]
    y = np.unique(labels[rows], return_inverse=True)[1]
    return X[rows], (y == random.choice(y)).astype(int) if random.random() < 0.5 else y


def some_form(random, X, is_text):
    is_scaled = random.random() < 0.7
    form = "scaled" if is_scaled else "raw"
    if sp.issparse(X):
        scale = TfidfTransformer().fit_transform if is_text else maxabs_scale
        X = sp.csr_matrix(scale(X) if is_scaled else X)
        X.indices, X.indptr = (
            X.indices.astype(np.int32),
            X.indptr.astype(np.int32),
        )
        return f"{form} csr", X
    storage = random.choice(STORAGES)
    dtype, order = np.float32 if storage == "float32" else float, "F" if storage == "F" else "C"
    return f"{form} {storage}", np.asarray(standardised(X) if is_scaled else X, dtype, order)


def rivals(loss, C, is_l1):
    ours = estimator(loss, C=C, l1_ratio=float(is_l1), time_limit=30)
    if loss != "logistic":
        return ours, LinearSVC(penalty="l1" if is_l1 else "l2", C=C, random_state=0)
    options = {"l1_ratio": 1, "solver": "saga", "random_state": 0} if is_l1 else {}
    return ours, linear_model.LogisticRegression(C=C, **options)


def timed(model, X, y):
    """The best of three (fewer, if it is long), and whether the model said that it converged."""
    times = []
    with warnings.catch_warnings(record=True, action="always") as said:
        while len(times) < 3 and sum(times) < 0.5:
            start = time.perf_counter()
            model.fit(X, y)
            times.append(time.perf_counter() - start)
    return min(times), not any(issubclass(one.category, ConvergenceWarning) for one in said)


def survey(group, seed, count):
    ratios, fair, uncertified = [], [], 0
    for title, X, y, ours, theirs in draws(group, seed, count):
        (seconds, certified), (their_seconds, converged) = timed(ours, X, y), timed(theirs, X, y)
        ratios.append((their_seconds + GRACE) / (seconds + GRACE))
        fair += ratios[-1:] * converged
        uncertified += not certified
        times = f"{seconds:8.4f} s {their_seconds:8.4f} s{' ' if converged else '*'}"
        print(f"{ratios[-1]:7.2f}x {times} {title} [{ours.certificate_.solver}]", flush=True)
    return (
        f"{group}: {geometric_mean(ratios):.2f} times as fast in {count} draws, {uncertified} not "
        f"certified. Where scikit-learn converged (no *): slower on "
        f"{sum(ratio < 1 for ratio in fair)} of {len(fair)}, least {min(fair, default=np.nan):.2f}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; default: usual")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=120, help="draws for each group")
    given = parser.parse_args()
    linsep.warmup()
    summaries = [survey(group, given.seed, given.count) for group in given.groups or ["usual"]]
    print(*summaries, sep="\n")


if __name__ == "__main__":
    main()
