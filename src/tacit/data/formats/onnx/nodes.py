"""From a traced function to ONNX nodes, for the few operations that policies use.

General converters bring TensorFlow or Flax with them. Here every shape is fixed, but for one axis
that counts the batch.
"""

import string
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import onnx
from jax.extend.core import ClosedJaxpr, Literal
from onnx import helper, numpy_helper

from tacit.core.errors import SettingError

_OPSET, _IR_VERSION = 18, 8

_ALIKE = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "neg", "max", "min", "abs")},
    **{
        name: name.title()
        for name in ("tanh", "exp", "log", "sqrt", "erf", "sin", "cos", "round", "and", "or", "not")
    },
    "logistic": "Sigmoid",
    "eq": "Equal",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "lt": "Less",
    "le": "LessOrEqual",
    "copy": "Identity",
    "stop_gradient": "Identity",
}

_Value = str | np.ndarray
"""The name of a node's output, or a constant."""


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    @classmethod
    def of(cls, traced: ClosedJaxpr, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Self:
        """`inputs` and `outputs` give each one's name, and the type that it has outside."""
        graph, given = cls(), []
        for (name, kind), inside in zip(inputs.items(), traced.in_avals, strict=True):
            graph._inputs.append(_declared(name, kind, inside))
            given.append(graph._cast(name, inside.dtype))
        found = graph._call(traced, given)
        for (name, kind), value, inside in zip(
            outputs.items(), found, traced.out_avals, strict=True
        ):
            graph._nodes.append(helper.make_node("Identity", [graph._cast(value, kind)], [name]))
            graph._outputs.append(_declared(name, kind, inside))
        return graph

    def model(self, **facts: Any) -> onnx.ModelProto:
        used = {value.name for value in self._outputs}
        nodes = []
        for node in reversed(self._nodes):
            if node.output[0] in used:
                used.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in used]
        graph = helper.make_graph(nodes[::-1], "policy", self._inputs, self._outputs, constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, **facts)

    def _call(self, traced: ClosedJaxpr, arguments: Sequence[_Value]) -> list[_Value]:
        code = traced.jaxpr
        known: dict[Any, _Value] = dict(zip(code.invars, arguments, strict=True))
        known |= dict(zip(code.constvars, map(np.asarray, traced.consts), strict=True))

        def read(variable: Any) -> _Value:
            if isinstance(variable, Literal):
                return np.asarray(variable.val, variable.aval.dtype)  # type: ignore[attr-defined]
            return known[variable]

        for step in code.eqns:
            given, options = list(map(read, step.invars)), step.params
            inner = options.get("jaxpr", options.get("call_jaxpr"))
            if isinstance(inner, ClosedJaxpr) and step.primitive.name != "scan":
                found = self._call(inner, given)
            elif step.primitive.name == "split":
                stops = np.cumsum(options["sizes"])
                spans = zip(stops - options["sizes"], stops, strict=True)
                axes = _sizes([options["axis"]])
                found = [self._node("Slice", *given, *_sizes(s)[:, None], axes) for s in spans]
            else:
                found = [self._operation(step, given)]
            known |= dict(zip(step.outvars, found, strict=True))
        return list(map(read, code.outvars))

    def _operation(self, step: Any, given: list[_Value]) -> _Value:
        name, options, result = step.primitive.name, step.params, step.outvars[0].aval
        shapes = [variable.aval.shape for variable in step.invars]
        match name:
            case "convert_element_type":
                return self._cast(given[0], result.dtype)
            case "reshape" | "squeeze":
                return self._node("Reshape", given[0], _sizes(result.shape))
            case "broadcast_in_dim":
                placed = dict(zip(options["broadcast_dimensions"], shapes[0], strict=True))
                thin = [placed.get(axis, 1) for axis in range(result.ndim)]
                return self._expanded(self._node("Reshape", given[0], _sizes(thin)), thin, result)
            case "transpose":
                return self._node("Transpose", *given, perm=options["permutation"])
            case "concatenate":
                return self._node("Concat", *given, axis=options["dimension"])
            case "stack":
                axis = options["axis"]
                parts = [self._node("Unsqueeze", part, _sizes([axis])) for part in given]
                return self._node("Concat", *parts, axis=axis)
            case "slice":
                stops = np.where((stops := _sizes(options["limit_indices"])) < 0, 2**62, stops)
                axes, strides = np.arange(result.ndim), options["strides"] or [1] * result.ndim
                starts = _sizes(options["start_indices"])
                return self._node("Slice", given[0], starts, stops, axes, _sizes(strides))
            case "pad":
                widths = np.array(options["padding_config"], "i8")[:, :2].T.ravel()
                return self._node("Pad", given[0], widths, given[1])
            case "dot_general":
                return self._product(given, [len(shape) for shape in shapes], **options)
            case "square" | "integer_pow":
                return self._node("Pow", given[0], np.asarray(options.get("y", 2), result.dtype))
            case "rsqrt":
                return self._node("Reciprocal", self._node("Sqrt", *given))
            case "ne":
                return self._node("Not", self._node("Equal", *given))
            case "select_n":
                return self._node("Where", given[0], given[2], given[1])
            case "argmax":
                best = self._node("ArgMax", *given, axis=options["axes"][0], keepdims=0)
                return self._cast(best, result.dtype)
            case "reduce_sum" | "reduce_max" | "reduce_min":
                kind = name.title().replace("_", "")
                return self._node(kind, *given, _sizes(options["axes"]), keepdims=0)
        if name not in _ALIKE:
            raise SettingError(
                f"This can't be exported: its network uses {name}, which Tacit can't write as ONNX."
            )
        return self._node(_ALIKE[name], *given)

    def _product(
        self, given: list[_Value], ranks: list[int], dimension_numbers: Any, **_: Any
    ) -> _Value:
        (left_sums, right_sums), (left_shared, right_shared) = dimension_numbers
        if (ranks[1], *left_sums, *right_sums, *left_shared) == (2, ranks[0] - 1, 0):
            return self._node("MatMul", *given)
        left = string.ascii_lowercase[: ranks[0]]
        right = list(string.ascii_lowercase[ranks[0] : sum(ranks)])
        for ours, theirs in zip(
            (*left_sums, *left_shared), (*right_sums, *right_shared), strict=True
        ):
            right[theirs] = left[ours]
        free = [axis for axis in (*left, *right) if not (axis in left and axis in right)]
        kept = "".join([*(left[axis] for axis in left_shared), *free])
        return self._node("Einsum", *given, equation=f"{left},{''.join(right)}->{kept}")

    def _expanded(self, value: _Value, shape: Sequence[Any], result: Any) -> _Value:
        if tuple(shape) == result.shape:
            return value
        batch = self._node("Shape", self._inputs[0].name, end=1)
        sizes: list[_Value] = [
            batch if size < 0 else _sizes([size]) for size in _sizes(result.shape)
        ]
        return self._node("Expand", value, self._node("Concat", *sizes, axis=0))

    def _cast(self, value: _Value, kind: Any) -> str:
        return self._node("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(kind)))

    def _node(self, operation: str, *given: _Value, **attributes: Any) -> str:
        names = []
        for value in given:
            if not isinstance(value, str):
                constant = numpy_helper.from_array(value, f"constant{len(self._constants)}")
                self._constants.append(constant)
            names.append(value if isinstance(value, str) else constant.name)
        output = f"{operation.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operation, names, [output], **attributes))
        return output


def _sizes(shape: Sequence[Any]) -> np.ndarray:
    """With −1 for the batch."""
    return np.array([size if isinstance(size, int | np.integer) else -1 for size in shape], "i8")


def _declared(name: str, kind: Any, inside: Any) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    return helper.make_tensor_value_info(name, element, ["batch", *inside.shape[1:]])
