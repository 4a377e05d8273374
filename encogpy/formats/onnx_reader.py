"""A stack of dense layers from an ONNX file.

Exporters spell most activations out in several nodes, so what lies between two products is traced as one function.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from encogpy.errors import EncogError
from encogpy.formats.export.onnx_formulas import OPERATORS
from encogpy.nn.activations import Activation, TracedActivation, activate, needs_row
from encogpy.nn.doors.stack import NotAStack, StackBuilder
from encogpy.nn.formulas import STANDARD
from encogpy.nn.network import FlatNetwork
from encogpy.support.faults import Unreadable, through_library
from encogpy.support.paths import PathLike
from encogpy.support.text import escaped
from encogpy.trace.arrays import Traced, Untraceable, elementwise, special
from encogpy.trace.graph import argument
from encogpy.trace.operations import operand_count
from encogpy.trace.stored import size_objection

# ONNX's codes for float32, float16, float64 and bfloat16.
_FLOAT_TYPES = (1, 10, 11, 16)
_UFUNCS = {operator: name for name, operator in OPERATORS.items()} | {
    **{"Greater": "greater", "GreaterOrEqual": "greater_equal", "Max": "maximum", "Min": "minimum"},
    **{"Reciprocal": "reciprocal", "Ceil": "ceil", "Sigmoid": "expit"},
}


def _ours(name: str, z: Any, *parameters: float) -> Any:
    return STANDARD[name].value(z, *parameters)


def _gelu(z: Any, approximate: bytes = b"none") -> Any:
    if approximate == b"none":
        return _ours("gelu", z)
    return z * special("expit", np.sqrt(8 / np.pi) * (z + 0.044715 * z**3))


# Each takes a node's inputs, and its attributes as keywords.
_ACTIVATIONS: Mapping[str, Callable[..., Any]] = {
    "Relu": lambda z: _ours("relu", z),
    "LeakyRelu": lambda z, alpha=0.01: _ours("leaky_relu", z, alpha),
    "PRelu": lambda z, slope: _ours("leaky_relu", z, slope),
    "Elu": lambda z, alpha=1.0: _ours("elu", z, alpha),
    "Selu": lambda z, alpha=1.67326319, gamma=1.05070102: gamma * _ours("elu", z, alpha),
    "Celu": lambda z, alpha=1.0: alpha * _ours("elu", z / alpha, 1),
    "Softplus": lambda z: _ours("softplus", z),
    "Softsign": lambda z: _ours("elliott_symmetric", z, 1),
    "Mish": lambda z: _ours("mish", z),
    "Gelu": _gelu,
    "HardSigmoid": lambda z, alpha=0.2, beta=0.5: np.clip(alpha * z + beta, 0, 1),
    "HardSwish": lambda z: z * np.clip(z / 6 + 0.5, 0, 1),
    "Clip": lambda z, min=None, max=None: np.clip(z, min, max),
}
# A function that equals one of ours at all these sums, to the rounding of float32, is taken for it.
_TRIAL_SUMS = np.concatenate([np.linspace(-30, 30, 6001), np.geomspace(30, 1e30, 300), -np.geomspace(30, 1e30, 300)])


@np.errstate(all="ignore")
def _named_if_known(activation: TracedActivation) -> Activation:
    """Ours are faster, and other formats and libraries have them."""
    values = activate(activation, _TRIAL_SUMS)
    at_minus_one, far_below = np.abs(activate(activation, np.array([-1.0, -1e3])))
    candidates = [Activation(name) for name in STANDARD]
    if np.isfinite([at_minus_one, far_below]).all():
        candidates += [Activation("leaky_relu", slope=at_minus_one), Activation("elu", alpha=far_below)]
    for known in candidates:
        if not needs_row(known) and np.allclose(activate(known, _TRIAL_SUMS), values, rtol=2e-7, atol=2e-7):
            return known
    return activation


class _Reader:
    """Takes the nodes in order. What follows from the last layer's sums is kept as traced numbers, by its name."""

    def __init__(self, constants: dict[str, Any], x: str) -> None:
        self.stack = StackBuilder()
        self._constants = constants
        self._begin_at(x)

    def _begin_at(self, name: str) -> None:
        self._values = {name: Traced(argument(0), ())}

    def end_layer(self, name: str) -> None:
        """Take the value of this name for the outputs of the last layer so far."""
        if name not in self._values:
            raise NotAStack("does not read the layer just before it")
        graph = self._values[name].node
        if objection := size_objection(graph):
            raise NotAStack(f"follows an activation that {objection}")
        if graph != argument(0):
            self.stack.add_activation(_named_if_known(TracedActivation(graph)))

    def _constant(self, name: str) -> Any:
        if name not in self._constants:
            raise NotAStack("has weights that are no constants")
        return self._constants[name]

    def _operand(self, name: str) -> Any:
        if not name or name in self._values:
            return self._values.get(name)
        if name not in self._constants:
            raise NotAStack("does not read the layer just before it")
        if self._constants[name].size != 1:
            raise NotAStack("has a constant for each column, and is no linear layer's bias")
        return self._constants[name].item()

    def take(self, operator: str, inputs: list[str], output: str, attributes: dict[str, Any]) -> None:
        sums = [name for name in inputs if name in self._values and self._values[name].node == argument(0)]
        if operator == "Constant":
            (self._constants[output],) = map(np.asarray, attributes.values())
        elif operator in ("Identity", "Cast", "CastLike") and inputs[0] in self._constants:
            self._constants[output] = self._constants[inputs[0]]
        elif operator == "Transpose" and inputs[0] in self._constants:
            self._constants[output] = self._constants[inputs[0]].transpose(attributes.get("perm"))
        elif operator in ("Gemm", "MatMul"):
            self._take_product(*inputs, **attributes)
            self._begin_at(output)
        elif operator == "Add" and len(sums) == 1 and self._is_bias(biases := inputs[1 - inputs.index(sums[0])]):
            self.stack.add_biases(self._constants[biases])
            self._begin_at(output)
        elif operator == "Softmax" and attributes.get("axis", 1) in (1, -1):
            self.end_layer(inputs[0])
            self.stack.add_activation("softmax")
            self._begin_at(output)
        elif self.stack.width is None and not self._keeps_rows(operator, inputs, attributes):
            raise NotAStack("stands before the first linear layer")
        else:
            self._values[output] = self._computed(operator, inputs, attributes)

    def _is_bias(self, name: str) -> bool:
        """A single number is part of an activation, unless the layer has one neuron."""
        is_vector = name in self._constants and self._constants[name].ndim > 0
        return is_vector and self._constants[name].size == self.stack.width

    def _take_product(
        self,
        x: str,
        weights: str,
        biases: str = "",
        *,
        alpha: float = 1,
        beta: float = 1,
        transA: int = 0,
        transB: int = 0,
    ) -> None:
        if transA:
            raise NotAStack("transposes its rows")
        self.end_layer(x)
        matrix = np.asarray(self._constant(weights), np.float64)
        offsets = beta * np.asarray(self._constant(biases), np.float64) if biases else 0
        self.stack.add_linear(alpha * (matrix if transB else matrix.T), offsets)

    def _keeps_rows(self, operator: str, inputs: list[str], attributes: dict[str, Any]) -> bool:
        """Whether a node leaves rows of numbers as they are."""
        if operator == "Reshape":
            return self._constant(inputs[1]).tolist() in ([-1, self.stack.width], [0, -1])
        is_cast = operator == "Cast" and attributes.get("to") in _FLOAT_TYPES
        return is_cast or operator == "Identity" or (operator == "Flatten" and attributes.get("axis", 1) == 1)

    def _computed(self, operator: str, inputs: list[str], attributes: dict[str, Any]) -> Traced:
        if self._keeps_rows(operator, inputs, attributes):
            return Traced(elementwise("positive", self._operand(inputs[0])).node, ())
        if operator in _ACTIVATIONS:
            return elementwise("positive", _ACTIVATIONS[operator](*map(self._operand, inputs), **attributes))
        if operator in _UFUNCS and len(inputs) == operand_count(_UFUNCS[operator]):
            return elementwise(_UFUNCS[operator], *map(self._operand, inputs))
        raise NotAStack("is neither a linear layer nor an activation")


def read(path: PathLike) -> FlatNetwork:
    """Raise Unreadable for anything but linear layers and activations from one input to one output."""
    with Path(path).open("rb"), through_library("onnx"):
        import onnx

        graph = onnx.load(str(path), format="protobuf").graph
        constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        nodes = [(node, {each.name: _plain(onnx, each) for each in node.attribute}) for node in graph.node]
    inputs = [value for value in graph.input if value.name not in constants]
    reader = _Reader(constants, inputs[0].name if inputs else "")
    try:
        for node, attributes in nodes:
            place = escaped(f"{node.op_type} node {node.name!r}" if node.name else f"{node.op_type} node")
            if node.domain not in ("", "ai.onnx") or len(node.output) != 1:
                raise NotAStack("is neither a linear layer nor an activation")
            reader.take(node.op_type, list(node.input), node.output[0], attributes)
        if (len(inputs), len(graph.output)) != (1, 1) or reader.stack.width is None:
            raise Unreadable("it must have one input, one output, and a linear layer between them")
        place = "output"
        reader.end_layer(graph.output[0].name)
    except NotAStack as reason:
        raise Unreadable(f"its {place} {reason}. Only a stack of dense layers can be read from ONNX") from None
    except (TypeError, ValueError, LookupError, Untraceable) as error:
        detail = error if isinstance(error, EncogError) else "its inputs or attributes do not suit it"
        raise Unreadable(f"at its {place}: {detail}") from error
    if len(inputs[0].type.tensor_type.shape.dim) > 2 and not any(node.op_type == "Flatten" for node, _ in nodes[:1]):
        raise Unreadable("its input has more than two axes, and a network takes rows by columns")
    return reader.stack.network()


def _plain(onnx: Any, attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
