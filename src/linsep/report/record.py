"""What a fit learned besides the model. It is saved too, so `show` and `report` need no refit."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from linsep.report.effects import Effect
from linsep.report.metrics import Quality
from linsep.report.model import Model, Scored
from linsep.runtime.arrays import Floats

# Odd, and 2⁶⁴ over the golden ratio: a product with it spreads each bit over all the higher ones.
MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Record:
    """Its fields' names are part of the model file. A model saved from Python has the defaults."""

    file: str | None = None
    reading_flags: list[str] = field(default_factory=list)  # What it took to read that file.
    rows: int | None = None
    fingerprint: str | None = None
    searched_C: bool = False
    effects: list[Effect] = field(default_factory=list)
    mean_row: Floats | None = None  # Of a table's features.
    validation: Quality | None = None
    test: Quality | None = None
    test_file: str | None = None

    def was_fitted_on(self, scored: Scored) -> bool:
        return self.fingerprint == fingerprint(scored)

    def attached_to(self, model: Model) -> Model:
        return model.choosing(extras={**model.choices.extras, "record": asdict(self)})

    @classmethod
    def of(cls, model: Model) -> "Record":
        fields: dict[str, Any] = dict(model.choices.extras.get("record", {}))
        try:
            fields["effects"] = [Effect(**entry) for entry in fields.get("effects", [])]
            for name in ("validation", "test"):
                fields[name] = Quality(**fields[name]) if fields.get(name) else None
            return cls(**fields)
        except TypeError:
            raise ValueError("The model file's record of its fit is damaged. Fit again.") from None


def fingerprint(scored: Scored) -> str:
    """Tells the training rows from others, and holds nothing of them."""
    return fingerprint_of(row_hashes(scored))


def fingerprint_of(hashes: int) -> str:
    return f"{hashes % 2**64:016x}"


def row_hashes(scored: Scored) -> int:
    """The sum of a hash of each row's class and scores, so it adds up over blocks of rows.

    Single precision hides the last digits of a score, which depend on the machine.
    """
    is_known = np.isfinite(scored.scores).any(axis=0)
    hashes = np.minimum(scored.truth, is_known.sum()).astype(np.uint64)
    with np.errstate(over="ignore"):
        for scores in scored.scores.T[is_known].astype(np.float32):
            hashes = (hashes * MIXER + scores.view(np.uint32)) * MIXER
            hashes ^= hashes >> 32
    return int(hashes.sum())
