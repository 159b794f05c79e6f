"""A small builder of ONNX graphs."""

from typing import Any

import numpy as np

# Pinned, since the onnx package defaults to versions that runtimes do not yet accept.
# Matching text needs the later pair.
OPSET_AND_IR = 17, 8
OPSET_AND_IR_FOR_TEXT = 20, 9


class Graph:
    """A value is known by its name. An operand that is not a name is a constant."""

    def __init__(self) -> None:
        try:
            import onnx
        except ImportError:
            raise ImportError(
                "Exporting to ONNX needs the onnx extra: pip install 'linsep[onnx]'"
            ) from None
        self._onnx = onnx
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def input(self, name: str, dtype: Any, width: int) -> str:
        self._inputs.append(self._described(name, dtype, width))
        return name

    def output(self, name: str, value: str, dtype: Any, *width: int) -> None:
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._described(name, dtype, *width))

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in operands]
        result = f"{operator}_{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def as_double(self, value: str) -> str:
        return self.apply("Cast", value, to=self._onnx.TensorProto.DOUBLE)

    def columns(self, value: str, places: Any) -> str:
        return self.apply("Gather", value, np.asarray(places, dtype=np.int64), axis=1)

    def serialised(self, metadata: dict[str, str]) -> bytes:
        helper = self._onnx.helper
        has_text = any(node.op_type == "RegexFullMatch" for node in self._nodes)
        opset, ir = OPSET_AND_IR_FOR_TEXT if has_text else OPSET_AND_IR
        graph = helper.make_graph(
            self._nodes, "linsep", self._inputs, self._outputs, self._constants
        )
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", opset)],
            ir_version=ir,
            producer_name="linsep",
        )
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def _described(self, name: str, dtype: Any, *width: int) -> Any:
        element = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._onnx.helper.make_tensor_value_info(name, element, ["rows", *width])
