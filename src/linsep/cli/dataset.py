"""A file as it was read, and what a model expects of a later one."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from linsep.certificates.separation.result import Separability
from linsep.report.metrics import Quality
from linsep.report.model import Model
from linsep.report.rows import Rows
from linsep.store.choices import Choices, choices_of
from linsep.tables.encoder import TableEncoder
from linsep.tables.options import Layout


@dataclass(frozen=True)
class Dataset:
    """Labelled rows, and how they were read."""

    name: str
    rows: Rows
    choices: Choices
    notes: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # How each column of a table was read.
    unlabelled: int = 0
    all_sizes: dict[Any, int] | None = None  # Each class's rows, if `rows` are only a sample.

    @property
    def class_sizes(self) -> dict[Any, int]:
        return dict(sorted((self.all_sizes or Counter(self.rows.y.tolist())).items()))

    def expected(self) -> "Expected":
        """What a model of these rows will need of a later file."""
        layout = self.choices.layout
        return Expected(self.choices, layout, self.rows.X.shape[1], self.classes(), bool(layout))

    def classes(self) -> list[Any]:
        """Those to learn, of which there must be two."""
        classes = self.rows.classes
        if len(classes) < 2:
            counting = "" if self.rows.counts.all() else " among the rows that have weight"
            raise ValueError(
                f"{self.name} holds one class ({classes[0]!r}){counting}; at least two are needed. "
                "Add rows of another, or check --label."
            )
        return classes


class Evaluation(NamedTuple):
    """How a model does on a labelled file, and the column that weighted its rows."""

    name: str
    quality: Quality
    fingerprint: str
    weight: str | None


@dataclass(frozen=True)
class Expected:
    """What a saved model or proof needs of a later file."""

    choices: Choices
    layout: Layout | None  # None if its columns have no names, and so go by position.
    width: int | None
    classes: list[Any] | None
    has_encoder: bool

    @classmethod
    def by(cls, saved: Model | Separability) -> "Expected":
        if isinstance(saved, Separability):
            choices = choices_of(saved)
            return cls(choices, choices.layout, None, None, choices.encoder is not None)
        first, layout = saved.first_step, saved.choices.layout
        if layout is None and hasattr(first, "feature_names_in_"):
            numbers = Layout(dict.fromkeys(first.feature_names_in_, "number"))
            layout = first._layout() if isinstance(first, TableEncoder) else numbers
        has_encoder = saved.encoder is not None
        return cls(saved.choices, layout, first.n_features_in_, saved.classes, has_encoder)
