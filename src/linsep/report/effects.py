"""The source columns, ranked by effect: the standard deviation of a column's push on the score."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from linsep.report.model import Model
from linsep.report.pushes import as_matrix, chunks, source_shares
from linsep.runtime.arrays import Features, Floats, Ints, Sparse

# Text has millions of columns, and nobody reads that far.
MOST_RANKED = 10_000

_MORE_OF = {"number": "higher", "date": "later", "yes/no": "yes"}


@dataclass(frozen=True)
class Effect:
    column: str
    effect: float
    share: float  # Of all the columns' effects together.
    reading: str  # Which value favours which class, where a few words can say.


def mean_row(features: Features, weights: Floats) -> Floats:
    return weights / weights.sum() @ as_matrix(features)


def rank_columns(model: Model, features: Features, weights: Floats) -> list[Effect]:
    """Largest first. Over several scores, an effect is their root mean square."""
    if not model.has_weights:
        return []
    features, sources, mean = as_matrix(features), source_shares(model), mean_row(features, weights)
    planes, shares = _deciding_weights(model), weights / weights.sum()
    if sources.nnz == sources.shape[1]:
        # With one feature a column, a push's variance is w² times the feature's. So one plane of
        # root mean square weights stands for all.
        planes = np.sqrt(np.square(planes).mean(axis=0, keepdims=True))
    variances = sum(_variances(features, mean, sp.diags_array(w) @ sources, shares) for w in planes)
    effects = np.sqrt(variances / len(planes))
    ranked = np.argsort(-effects, kind="stable")[:MOST_RANKED]
    columns = (
        model.column_names(ranked),
        effects[ranked].tolist(),
        (effects[ranked] / (effects.sum() or 1.0)).tolist(),
        _readings(model, ranked, mean),
    )
    return [Effect(*entry) for entry in zip(*columns, strict=True)]


def _deciding_weights(model: Model) -> Floats:
    """Where the largest score wins, what all the scores share decides nothing."""
    coef = model.estimator.coef_
    return coef if len(coef) == 1 or model.estimator._scheme == "ovo" else coef - coef.mean(axis=0)


def _variances(features: Features, mean: Floats, to_pushes: Sparse, shares: Floats) -> Floats:
    """Of each column's push, under row weights `shares` that sum to 1. Sparse rows stay sparse."""
    if not sp.issparse(features):
        parts = chunks(np.arange(len(features)), features.shape[1])
        sums = [shares[rows] @ np.square((features[rows] - mean) @ to_pushes) for rows in parts]
        return np.sum(sums, axis=0)
    stored, offsets = sp.coo_array(features @ to_pushes), mean @ to_pushes
    squares = shares[stored.row] * np.square(stored.data - offsets[stored.col])
    absent = np.maximum(1 - np.bincount(stored.col, shares[stored.row], offsets.size), 0)
    return np.bincount(stored.col, squares, offsets.size) + absent * np.square(offsets)


def _readings(model: Model, columns: Ints, mean: Floats) -> list[str]:
    """Only where each feature comes from one column, and each class has a score of its own."""
    coef, k, encoder = _deciding_weights(model), len(model.classes), model.encoder
    if model.degree > 1 or (k > 2 and model.estimator._scheme == "ovo"):
        return [""] * len(columns)
    by_class = np.vstack([-coef, coef]) if k == 2 else coef
    if encoder is None:
        return [_reading(model, by_class[:, [column]], ["higher"]) for column in columns]
    starts = np.searchsorted(encoder.sources_, np.arange(len(encoder.summaries_) + 1))
    readings = []
    for column in columns:
        summary, own = encoder.summaries_[column], slice(starts[column], starts[column + 1])
        if summary.kind == "category":
            # A rare level's weight can be huge, so levels compete by their part in the variance.
            pushes = by_class[:, own] - (by_class[:, own] @ mean[own])[:, None]
            levels = ["missing" if level is None else level for level in summary.levels]
            readings.append(_reading(model, pushes * np.sqrt(np.abs(mean[own])), levels))
        else:
            readings.append(_reading(model, by_class[:, [own.start]], [_MORE_OF[summary.kind]]))
    return readings


def _reading(model: Model, pulls: Floats, values: list[str]) -> str:
    """`pulls` has a row for each class and a column for each of `values`."""
    if not pulls.any():
        return ""
    favoured, value = np.unravel_index(pulls.argmax(), pulls.shape)
    return f"{values[value]} favours {model.classes[favoured]}"
