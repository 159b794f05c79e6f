"""The scores of each class's rows, as the shapes of a chart."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from linsep.report.axes import Axis
from linsep.report.model import Model, Scored
from linsep.runtime.arrays import Floats

# About √n bins, within these limits.
FEWEST_BINS, MOST_BINS = 16, 60
# A few far rows would squeeze all the others into one bin, so this share at each end is clipped.
CLIPPED = 0.01
MOST_CLASSES = 30


class Bar(NamedTuple):
    left: float
    width: float
    height: float
    is_wrong: bool


@dataclass(frozen=True)
class Strip:
    label: Any
    rows: float
    wrong: float  # The share of them that is predicted wrongly.
    bars: list[Bar]


@dataclass(frozen=True)
class ScoreChart:
    axis: Axis
    boundary: float
    margin: tuple[float, float] | None  # The places of the scores -1 and 1, for an SVM.
    strips: list[Strip]
    classes_left_out: int


def has_margin(model: Model) -> bool:
    """Whether the loss asks each row for a signed score of 1."""
    proof = model.certificate
    return len(model.classes) == 2 and proof is not None and proof.problem.loss != "logistic"


def draw_scores(model: Model, scored: Scored) -> ScoreChart:
    """Of two classes, the score itself. Of more, the true class's lead over its best rival."""
    k, cut = len(model.classes), model.choices.threshold
    values = scored.scores[:, 1] if k == 2 else scored.leads()
    is_drawn = (scored.truth < k) & (scored.weights > 0)
    ends: Any = np.quantile(values[is_drawn], [CLIPPED, 1 - CLIPPED]) if is_drawn.any() else []
    axis = Axis.around(np.array([*ends, cut, *([-1, 1] if has_margin(model) else [])]))
    edges = _edges(axis, cut, int(np.clip(np.sqrt(len(values)), FEWEST_BINS, MOST_BINS)))
    axis = Axis(edges[0], edges[-1])

    strips = []
    present = np.unique(scored.truth[is_drawn])
    for label in present[:MOST_CLASSES]:
        own = scored.truth == label
        weights = scored.weights[own]
        totals = np.histogram(np.clip(values[own], axis.low, axis.high), edges, weights=weights)[0]
        wrong_side = edges[:-1] >= cut if (k, label) == (2, 0) else edges[:-1] < cut
        shapes = axis.place(edges[:-1]), np.diff(axis.place(edges)), 100 * totals / totals.max()
        bars = [Bar(*bar) for bar in zip(*np.round(shapes, 2), wrong_side, strict=True) if bar[2]]
        wrong = weights[scored.predicted[own] != label].sum() / weights.sum()
        strips.append(Strip(scored.classes[label], weights.sum(), wrong, bars))
    margin = (axis.place(-1), axis.place(1)) if has_margin(model) else None
    return ScoreChart(axis, axis.place(cut), margin, strips, present.size - len(strips))


def _edges(axis: Axis, cut: float, bins: int) -> Floats:
    """One edge is the boundary, so that no bar holds both right and wrong rows."""
    step = (axis.high - axis.low) / bins
    first, last = np.floor((axis.low - cut) / step), np.ceil((axis.high - cut) / step)
    return cut + step * np.arange(first, last + 1)
