"""From a model to JSON values and named arrays. `decode.py` goes back.

JSON's own values stand for themselves. Every other value is an object with a "type".
"""

import inspect
import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from linsep.store.classes import ESTIMATORS, name_of

# Larger whole numbers are written in hexadecimal, which Python converts at any length.
PLAIN_INTEGERS = range(-(2**63), 2**64)
# Private state of scikit-learn's own. `set_output` is kept, and the rest is rebuilt or unused.
OUTPUT_SETTING = "_sklearn_output_config"
_SKIPPED = re.compile("_metadata_request|.*callback.*")


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any, name: str) -> Any:
        """`name` is the attribute that holds the value, for messages and the names of arrays."""
        match value:
            case np.generic():
                return _typed("numpy", dtype=value.dtype.str, value=self.encode(value.item(), name))
            case None | bool() | str():
                return value
            case int():
                return value if int(value) in PLAIN_INTEGERS else _typed("integer", hex=hex(value))
            case float():
                return value if math.isfinite(value) else _typed("float", value=str(value))
            case Fraction():
                return _typed("fraction", hex=[hex(value.numerator), hex(value.denominator)])
            case np.ndarray():
                return self._array(value, name)
            case _ if kind := name_of(value):
                return self._instance(kind, value)
            case list():
                return [self.encode(item, name) for item in value]
            case tuple() | range():
                return _typed("tuple", items=self.encode(list(value), name))
            case Mapping():
                pairs = [list(pair) for pair in value.items()]
                return _typed("dict", items=self.encode(pairs, name))
            case np.random.RandomState():
                return _typed("random_state", state=self.encode(value.get_state(), name))
        what = "a function" if callable(value) else f"a {type(value).__name__}"
        raise ValueError(
            f"{name} is {what}, which cannot be saved: a model file holds data and no code. "
            "Replace it first with set_params, which leaves the fitted model as it is."
        )

    def _array(self, array: np.ndarray, name: str) -> dict[str, Any]:
        if array.dtype.kind in "OT":
            items = self.encode(array.ravel().tolist(), name)
            return _typed("object_array", shape=list(array.shape), items=items)
        member = f"arrays/{len(self.arrays)}-{name.strip('_')}.npy"
        self.arrays[member] = np.asarray(array)
        return _typed("records" if isinstance(array, np.recarray) else "array", member=member)

    def _instance(self, kind: str, value: Any) -> dict[str, Any]:
        if kind == "pipeline":  # Its other parameters concern fitting, and differ by version.
            return _typed(kind, parameters=self._each({"steps": list(value.steps)}), fitted={})
        arguments = {
            name: getattr(value, name) for name in inspect.signature(type(value)).parameters
        }
        if kind in ESTIMATORS:
            fitted = _fitted_state(value, arguments)
            return _typed(kind, parameters=self._each(arguments), fitted=self._each(fitted))
        node = _typed(kind, fields=self._each(arguments))
        if kind == "separability" and "_choices" in vars(value):
            node["choices"] = self.encode(value._choices, "choices")
        return node

    def _each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value, name) for name, value in values.items()}


def _typed(kind: str, **content: Any) -> dict[str, Any]:
    return {"type": kind, **content}


def _fitted_state(estimator: Any, parameters: Mapping[str, Any]) -> dict[str, Any]:
    is_ours = type(estimator).__module__.startswith("linsep.")

    def is_kept(name: str) -> bool:
        if name.startswith("_"):
            return name == OUTPUT_SETTING or (is_ours and not _SKIPPED.fullmatch(name))
        return name.endswith("_") and name not in parameters

    return {name: value for name, value in vars(estimator).items() if is_kept(name)}
