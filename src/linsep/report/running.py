"""The quality of a model on rows that come a block at a time.

The confusion matrix adds up exactly. AUC ranks all the scores together, so for each class it keeps
two sketches, of its own rows' scores and of the others': some of them, with the weight of the rest.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from linsep.report.metrics import Quality
from linsep.report.model import Scored
from linsep.report.record import row_hashes
from linsep.runtime.arrays import Floats

# A block's sketch has this many scores, so none is out of rank by more than 1/8192 of the block.
SKETCH = 4096
# Joined sketches are thinned again to this many, but only once they hold SLACK times as many,
# since each thinning sorts them and adds to their error.
JOINED_SKETCH = 1 << 16
SLACK = 3


@dataclass
class RunningQuality:
    """`classes` are the model's. `confusion` goes by true label and predicted position."""

    classes: list[Any]
    sizes: Counter[Any]
    confusion: dict[Any, Floats]
    # By a class's position and whether the rows are its own: a line of scores, and one of weights.
    sketches: dict[tuple[int, bool], Floats]
    hashes: int

    @classmethod
    def of(cls, scored: Scored, classes: list[Any], positive: Any) -> "RunningQuality":
        """`scored` has the model's classes first. AUC is for `positive`, or if None for each."""
        k, counts = len(classes), np.bincount(scored.truth, minlength=len(scored.classes))
        cells = np.bincount(scored.truth * k + scored.predicted, scored.weights, counts.size * k)
        sketches = {}
        for one in range(k) if positive is None else [classes.index(positive)]:
            for is_member in (False, True):
                rows = ((scored.truth == one) == is_member) & (scored.weights > 0)
                points = np.array([scored.scores[rows, one], scored.weights[rows]])
                sketches[one, is_member] = _thinned(points, SKETCH)
        sizes = Counter(dict(zip(scored.classes, counts.tolist(), strict=True)))
        confusion = dict(zip(scored.classes, cells.reshape(-1, k).astype(float), strict=True))
        return cls(classes, sizes, confusion, sketches, row_hashes(scored))

    def __iadd__(self, other: "RunningQuality") -> "RunningQuality":
        self.sizes.update(other.sizes)
        self.hashes += other.hashes
        for label, line in other.confusion.items():
            self.confusion[label] = self.confusion.get(label, 0) + line
        for side, points in other.sketches.items():
            points = np.hstack([self.sketches[side], points])
            is_long = points.shape[1] > SLACK * JOINED_SKETCH
            self.sketches[side] = _thinned(points, JOINED_SKETCH) if is_long else points
        return self

    @property
    def strangers(self) -> list[Any]:
        """The labels that the model never saw."""
        return sorted(label for label in self.sizes if label not in self.classes)

    def quality(self, positive: Any) -> Quality:
        classes = self.classes + self.strangers
        confusion = np.zeros((1, len(classes), len(classes)))
        confusion[0, :, : len(self.classes)] = [self.confusion[label] for label in classes]
        aucs = [self._auc(one) for one, is_member in self.sketches if is_member]
        if positive is None:  # A class that the model never saw has no score to rank by.
            aucs += [0.5 for label in self.strangers if self.confusion[label].any()]
        defined = [auc for auc in aucs if auc is not None]
        auc = np.array([np.mean(defined) if defined else np.nan])
        position = None if positive is None else classes.index(positive)
        return Quality(classes, position, self.sizes.total(), confusion, auc)

    def _auc(self, one: int) -> float | None:
        others, members = self.sketches[one, False], self.sketches[one, True]
        if not (others.size and members.size):
            return None
        scores, weights = np.hstack([others, members])
        is_member = np.arange(scores.size) >= others.shape[1]
        return float(roc_auc_score(is_member, scores, sample_weight=weights))


def _thinned(points: Floats, count: int) -> Floats:
    """The middle score of each of `count` runs of equal weight."""
    if points.shape[1] <= count:
        return points
    scores, weights = points[:, np.argsort(points[0])]
    reached = np.cumsum(weights)
    share = reached[-1] / count
    return np.array(
        [scores[reached.searchsorted((np.arange(count) + 0.5) * share)], [share] * count]
    )
