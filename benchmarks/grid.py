"""The hard grid: real tables, raw and standardised, over eight orders of C. Each fit must certify.

    python -m benchmarks.grid [SUITE ...] [--only TEXT] [--fresh]

Results are kept in .grid/, and a run goes on where the last one stopped.
"""

import argparse
import json
import sys
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer, load_svmlight_file

from benchmarks.datasets import DATA, counts, fashion, standardised, table, tfidf
from linsep import LogisticRegression, SoftMarginSVM, verify

RESULTS = Path(".grid/results.jsonl")
CS = (1e-4, 1e-2, 1.0, 100.0, 1e4)
LOSSES = ("hinge", "squared_hinge", "logistic")


def estimator(loss, **parameters):
    if loss == "logistic":
        return LogisticRegression(**parameters)
    return SoftMarginSVM(loss=loss, **parameters)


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


def classes_suite():
    many_classes = {
        "letter-scaled": partial(scaled_table, "letter.parquet"),
        "news20-tfidf": partial(tfidf, "news20"),
        "fashion": fashion,
    }
    for (name, load), loss, scheme in product(many_classes.items(), LOSSES, ("ovr", "joint")):
        if (loss, scheme) != ("squared_hinge", "joint"):
            yield name, load, "all", {"loss": loss, "multi_class": scheme}


SUITES = {loss: partial(loss_suite, loss) for loss in LOSSES} | {
    "l1": sparsity_suite,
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


def run(suite, only, done):
    results, loaded = [], (None, None)
    for name, load, side, parameters in SUITES[suite]():
        key = " ".join([name, side, *(f"{k}={v}" for k, v in parameters.items())])
        if only not in key:
            continue
        if key not in done:
            if loaded[0] != name:
                loaded = name, load()
            X, y = loaded[1]
            if (labels := labels_for(y, side)) is None:
                continue
            done[key] = {"key": key, **fit_and_verify(X, labels, parameters)}
            with RESULTS.open("a") as file:
                print(json.dumps(done[key]), file=file)
            line = "{key:66}{status:10}{gap:8.0e}{seconds:8.2f} s{steps:6} {solver}"
            print(line.format(**done[key]), flush=True)
        results.append(done[key])
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; default: hinge")
    parser.add_argument("--only", default="", help="only the fits whose name holds this text")
    parser.add_argument("--fresh", action="store_true", help="fit again what is already done")
    arguments = parser.parse_args()
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.touch()
    kept = [] if arguments.fresh else map(json.loads, RESULTS.read_text().splitlines())
    done, failures = {result["key"]: result for result in kept}, []
    for suite in arguments.suites or ["hinge"]:
        results = run(suite, arguments.only, done)
        failed = [result["key"] for result in results if not result["verified"]]
        seconds = sum(result["seconds"] for result in results)
        print(f"{suite}: {len(results) - len(failed)} of {len(results)} proved in {seconds:.0f} s")
        failures += failed
    sys.exit("\n".join(["Not certified:", *failures]) if failures else 0)


if __name__ == "__main__":
    main()
