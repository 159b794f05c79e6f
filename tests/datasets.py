"""The public data sets that some tests and the benchmarks read. docs/data.md lists them."""

import gzip
import os
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer

DATA = Path(os.environ.get("LINSEP_DATA", Path(__file__).parents[2] / "shared" / "data"))
FASHION = Path(os.environ.get("LINSEP_FASHION", "/usr/share/datasets/fashion-mnist"))


def table(name):
    """A CSV, Parquet or LIBSVM file as dense X, with text one-hot, and its labels as text."""
    if name.endswith(".libsvm"):
        X, y = load_svmlight_file(DATA / name)
        return X.toarray(), y.astype(int).astype(str)
    if name.endswith(".csv"):
        frame = pl.read_csv(DATA / name, infer_schema_length=None, null_values="NA").drop_nulls()
    else:
        frame = pl.read_parquet(DATA / name)
    label = "species" if name == "penguins.csv" else frame.columns[-1]
    features = frame.drop(label)
    text_columns = [column.name for column in features if not column.dtype.is_numeric()]
    if text_columns:
        features = features.to_dummies(text_columns)
    X = np.ascontiguousarray(features.to_numpy(), dtype=float)
    return X, frame[label].cast(pl.String).to_numpy().astype(str)


def counts(name):
    return sp.load_npz(DATA / f"{name}.csr.npz").astype(float), np.load(DATA / f"{name}.y.npy")


def tfidf(name):
    X, y = counts(name)
    X = TfidfTransformer().fit_transform(X).tocsr()
    X.sort_indices()
    return X, y


def fashion(part="train"):
    """Fashion-MNIST's "train" or "t10k" part, from Debian's package, with pixels in [0, 1]."""

    def read(name, header_bytes):
        with gzip.open(FASHION / name) as file:
            return np.frombuffer(file.read(), np.uint8, offset=header_bytes)

    images = read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    return images / 255.0, read(f"{part}-labels-idx1-ubyte.gz", 8)


def overlapping(n_rows, n_columns, noise=1.0):
    """Correlated Gaussian columns, labelled by a plane plus noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    X = X @ (rng.normal(size=(n_columns, n_columns)) / np.sqrt(n_columns))
    score = X @ rng.normal(size=n_columns)
    return X, score / score.std() + 0.5 + noise * rng.normal(size=n_rows) > 0


def many_levels(n_rows, levels=(9000, 50, 10), is_skewed=False):
    """One-hot categories with these many levels, beside three numbers. The classes overlap.

    If they are skewed, the kth level is about k times as rare as the first (Zipf's law).
    """
    rng = np.random.default_rng(0)

    def drawn(k):
        if is_skewed:
            return ((k + 1) ** rng.random(n_rows)).astype(int) - 1
        return rng.integers(k, size=n_rows)

    one_hot = [sp.eye_array(k, format="csr")[drawn(k)] for k in levels]
    X = sp.hstack([*one_hot, rng.normal(size=(n_rows, 3))], format="csr")
    return X, X @ rng.normal(size=X.shape[1]) + 2 * rng.normal(size=n_rows) > 0


def beside(problem, low, high):
    """Sparse rows with one more column, of whole numbers in this range, such as incomes."""
    X, y = problem
    column = np.random.default_rng(1).uniform(low, high, (X.shape[0], 1)).round()
    return sp.hstack([X, column], format="csr"), y


def standardised(X):
    spread = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1)
