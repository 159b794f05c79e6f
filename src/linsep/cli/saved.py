"""Open the model or proof that a command names."""

import linsep
from linsep.certificates.separation.result import Separability
from linsep.report.model import Model


def load_saved(path: str) -> Model | Separability:
    saved = linsep.load(path)
    return saved if isinstance(saved, Separability) else Model(saved)


def load_model(path: str) -> Model:
    saved = load_saved(path)
    if isinstance(saved, Separability):
        raise ValueError(f"{path} is a proof, not a model. `linsep verify` checks it.")
    return saved
