"""From JSON values and named arrays back to a model. Only the listed classes are ever built."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.sparse as sp

from linsep.store.checks import check_estimator, check_fields, require
from linsep.store.choices import Choices
from linsep.store.classes import ESTIMATORS, RECORDS, class_called

# Counting the terms of a polynomial takes time that grows with its degree.
MOST_DEGREE = 1000
# Only hand-made files have longer text in a NumPy scalar, whose type alone would fill memory.
MOST_SCALAR_BYTES = 1 << 20


class Decoder:
    def __init__(self, read_array: Callable[[str], np.ndarray]) -> None:
        self._read_array = read_array

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        match kind := node["type"]:
            case "numpy":
                dtype = np.dtype(node["dtype"])
                require(dtype.kind in "biufU" and dtype.itemsize <= MOST_SCALAR_BYTES, "a scalar")
                return dtype.type(self.decode(node["value"]))
            case "integer":
                return int(node["hex"], 16)
            case "float":
                return float(node["value"])
            case "fraction":
                return Fraction(*(int(part, 16) for part in node["hex"]))
            case "array":
                return self._read_array(node["member"])
            case "records":
                return self._read_array(node["member"]).view(np.recarray)
            case "object_array":
                return np.fromiter(self.decode(node["items"]), object).reshape(node["shape"])
            case "tuple":
                return tuple(self.decode(node["items"]))
            case "dict":
                return dict(self.decode(node["items"]))
            case "random_state":
                return _random_state(self.decode(node["state"]))
            case _ if kind in ESTIMATORS:
                return _estimator(kind, self._each(node["parameters"]), self._each(node["fitted"]))
            case _ if kind in RECORDS:
                return self._record(kind, node)
        raise ValueError(f"it holds the unknown type {str(kind)[:60]!r}")

    def _record(self, kind: str, node: dict[str, Any]) -> Any:
        record = class_called(kind)(**self._each(node["fields"]))
        check_fields(record)
        if "choices" in node:
            choices = vars(record)["_choices"] = self.decode(node["choices"])
            require(isinstance(choices, Choices), "choices")
        return record

    def _each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in nodes.items()}


def _estimator(kind: str, parameters: dict[str, Any], fitted: dict[str, Any]) -> Any:
    cls = class_called(kind)
    estimator = cls(**parameters)
    if kind == "polynomial_features" and "n_features_in_" in fitted:
        # Its private state differs by version, and follows from the width alone.
        require(np.max(estimator.degree) <= MOST_DEGREE, "degree")
        estimator.fit(sp.csr_array((1, fitted["n_features_in_"])))
        require(estimator.n_output_features_ == fitted["n_output_features_"], "n_output_features_")
    for name, value in fitted.items():
        is_state = (name.startswith("_") or name.endswith("_")) and not name.startswith("__")
        require(is_state and not callable(getattr(cls, name, None)), name)
        vars(estimator)[name] = value
    check_estimator(estimator)
    return estimator


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    _, words, position, *_ = state
    require(0 <= position <= len(words), "random_state")  # NumPy would read past the words.
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator
