"""The regions of a model of two numeric columns, and the rows, as the shapes of a chart."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import contourpy
import numpy as np
import polars as pl
import scipy.sparse as sp

from linsep.report.axes import Axis
from linsep.report.histograms import has_margin
from linsep.report.model import Model, Scored
from linsep.report.rows import Rows
from linsep.runtime.arrays import Floats

GRID = 121
MOST_POINTS = 1500
# The page has a colour for each of this many classes.
MOST_CLASSES = 8


class Point(NamedTuple):
    x: float
    y: float
    label: int
    is_wrong: bool


@dataclass(frozen=True)
class BoundaryChart:
    names: list[str]
    across: Axis
    up: Axis
    regions: list[str]  # An SVG path for each class, in a square of side 100.
    margins: str
    points: list[Point]
    rows_left_out: int


def draw_boundary(model: Model, rows: Rows, scored: Scored) -> BoundaryChart | None:
    if model.first_step.n_features_in_ != 2 or len(scored.classes) > MOST_CLASSES:
        return None
    if model.encoder and any(summary.kind != "number" for summary in model.encoder.summaries_):
        return None
    values = np.asarray(rows.X.toarray() if sp.issparse(rows.X) else rows.X, dtype=float)
    complete = np.flatnonzero(np.isfinite(values).all(axis=1))
    if not complete.size:
        return None
    across, up = Axis.around(values[complete, 0]), Axis.around(values[complete, 1])
    scores = _scores_on_grid(model, rows.X, across, up)
    regions = [_region(scores, label) for label in range(len(model.classes))]
    contours = _contours(scores[..., 1])
    margins = _path([*contours.lines(-1), *contours.lines(1)]) if has_margin(model) else ""

    drawn = np.random.default_rng(0).permutation(complete)[:MOST_POINTS]
    places = across.place(values[drawn, 0]), np.round(100 - up.place(values[drawn, 1]), 2)
    outcomes = scored.truth[drawn], (scored.truth != scored.predicted)[drawn]
    points = [Point(*point) for point in zip(*places, *outcomes, strict=True)]
    names = model.column_names(np.arange(2))
    return BoundaryChart(names, across, up, regions, margins, points, len(rows) - drawn.size)


def _scores_on_grid(model: Model, like: Any, across: Axis, up: Axis) -> Floats:
    """By row from the top, column and class. The largest wins."""
    mesh = np.meshgrid(
        np.linspace(across.low, across.high, GRID), np.linspace(up.high, up.low, GRID)
    )
    X: Any = np.column_stack([side.ravel() for side in mesh])
    if isinstance(like, pl.DataFrame):
        X = pl.DataFrame(X, schema=like.columns, orient="row")
    scores = model.class_scores(model.encode(X))
    if len(model.classes) == 2:  # The first class wins where the score is under the threshold.
        scores[:, 0] = model.choices.threshold
    return scores.reshape(GRID, GRID, -1)


def _region(scores: Floats, label: int) -> str:
    lead = scores[..., label] - np.delete(scores, label, axis=2).max(axis=2)
    points, offsets = _contours(lead).filled(0, np.inf)
    rings = (np.split(shape, ends[1:-1]) for shape, ends in zip(points, offsets, strict=True))
    return _path([ring for shape in rings for ring in shape])


def _contours(heights: Floats) -> Any:
    side = np.linspace(0, 100, GRID)
    return contourpy.contour_generator(side, side, heights)


def _path(lines: list[Floats]) -> str:
    return "".join("M" + " ".join(f"{x:.2f},{y:.2f}" for x, y in line) for line in lines)
