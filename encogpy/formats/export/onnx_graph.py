"""A model as an ONNX graph, with the input `x` and the output `y`.

No node may give an infinity, even one that a later `Where` drops: runtimes differ in what they make of it. The square
root of one is NaN in onnxruntime 1.20.
"""

import importlib.util
import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy._version import __version__
from encogpy.formats.export.graph import Dense, Export, Networks, Trend, require_scales_fit, rounded
from encogpy.formats.export.grids import add_grid
from encogpy.formats.export.onnx_formulas import add_formula
from encogpy.formats.export.onnx_nodes import TYPE_CODES, Graph
from encogpy.nn.activations import Activation, PerNeuron, graph_of
from encogpy.nn.encoders.export_form import PROJECTED, SCALED, ExportForm, FeatureMap, GridMap
from encogpy.nn.ensemble import Model
from encogpy.nn.novelty import LATEST
from encogpy.support.faults import Unwritable
from encogpy.tables.columns.forms import CYCLE_LEAD, LEAST_LOGARITHM, Calendar, Exported, Lookup, OneHot, Scaled
from encogpy.trace.tracing import trace_formula

# Old enough for the runtimes that are in use.
_OPSET, _IR_VERSION = 17, 8
# The first with BitwiseXor, which a hash needs.
_HASHING_OPSET = 18
# Protocol buffers end at 2 GiB.
_MOST_BYTES = 2_000_000_000
# With its mean this many deviations from 0, a column would lose more than 1e-5 of a deviation in float32.
_FAR_FROM_ZERO = 100
_NATIVE_ACTIVATIONS = {"relu": "Relu", "softmax": "Softmax"}


def render(model: Model, precision: str | None) -> bytes:
    """Return the ONNX file of a model. With no precision, `x` is float64 only if a column needs it."""
    if importlib.util.find_spec("onnx") is None:
        raise Unwritable("ONNX files need the onnx package. Run `pip install onnx`")
    from onnx import helper, numpy_helper

    export = Export(model, "ONNX")
    graph = Graph(precision or "float32")
    is_far = any(map(_needs_float64, export.input_forms))
    if not export.is_scaled:
        forms = (part.encoder for part in export.parts if part.encoder)
        is_far = any(np.any(np.abs(form.centers) > _FAR_FROM_ZERO * form.scales) for form in forms)
    given = np.dtype(precision or ("float64" if is_far else "float32"))
    require_scales_fit(export.inputs, given)
    require_scales_fit(export.targets, graph.dtype)

    values = _encode_inputs(graph, export, given) if export.is_scaled else "x"
    means = [_add_networks(graph, part, values, graph.dtype if export.is_scaled else given) for part in export.parts]
    graph.nodes.append(
        ("Identity", [_decode_outputs(graph, export, values, _mix_parts(graph, export, means))], "y", {})
    )
    if sum(array.nbytes for array in graph.constants.values()) > _MOST_BYTES:
        raise Unwritable("an ONNX file holds at most 2 GB, and this model is larger")

    ends = (("x", given, export.input_count), ("y", graph.dtype, model.sizes[-1]))
    x, y = (helper.make_tensor_value_info(name, TYPE_CODES[dtype.name], ["rows", width]) for name, dtype, width in ends)
    nodes = [helper.make_node(kind, inputs, [name], name, **more) for kind, inputs, name, more in graph.nodes]
    constants = [numpy_helper.from_array(array, name) for name, array in graph.constants.items()]
    opset = _HASHING_OPSET if any(node.op_type == "BitwiseXor" for node in nodes) else _OPSET
    written = helper.make_model(
        helper.make_graph(nodes, "encogpy", [x], [y], constants),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=_IR_VERSION,
        producer_name="encogpy",
        producer_version=__version__,
    )
    helper.set_model_props(written, {key: json.dumps(value) for key, value in _describe_columns(export).items()})
    return bytes(written.SerializeToString())


def _describe_columns(export: Export) -> dict[str, object]:
    dates = [column.name for column in export.inputs if isinstance(column.exported(), Calendar)]
    return {
        "inputs": [column.name for column in export.inputs] + ([export.exposure.name] if export.exposure else []),
        "categories": {column.name: column.categories for column in export.inputs if column.categories},
        **({"dates": dates} if dates else {}),
        "targets": [column.name for column in export.targets],
        "classes": export.classes,
    }


def _needs_float64(form: Exported) -> bool:
    """Whether a column would lose too much as a float32."""
    is_far = isinstance(form, Scaled) and abs(form.center) > _FAR_FROM_ZERO * abs(form.scale)
    return is_far or isinstance(form, Calendar)


def _encode_inputs(graph: Graph, export: Export, given: np.dtype[Any]) -> str:
    starts = np.cumsum([0, *(column.width for column in export.inputs)])
    numbers = {index: form for index, form in enumerate(export.input_forms) if isinstance(form, Scaled)}
    parts = [_scale_numbers(graph, export, numbers, given)] if numbers else []
    places = starts[list(numbers)].tolist()
    for index, form in enumerate(export.input_forms):
        match form:
            case Scaled():
                continue
            case Calendar():
                parts += _encode_date(graph, form, graph.columns("x", [index]))
            case Lookup():
                parts.append(_look_up_codes(graph, form, graph.columns("x", index), given))
            case OneHot():
                parts.append(_encode_one_hot(graph, form, graph.columns("x", [index]), given))
        places += range(starts[index], starts[index + 1])
    return graph.joined(parts, places)


def _scale_numbers(graph: Graph, export: Export, numbers: dict[int, Scaled], given: np.dtype[Any]) -> str:
    """Scale all the columns of numbers at once. `numbers` goes by their indices in `x`."""
    forms = numbers.values()
    values = graph.columns("x", list(numbers)) if len(numbers) < export.input_count else "x"
    if any(logged := [form.is_logarithmic for form in forms]):
        has_no_logarithm = graph.node("LessOrEqual", values, graph.constant(0, given))
        logarithms = graph.node("Log", graph.node("Where", has_no_logarithm, graph.constant(1, given), values))
        values = graph.node("Where", graph.constant(logged, np.bool_), logarithms, values)
    centers, scales = np.array([(form.center, form.scale) for form in forms]).T
    values = graph.node("Sub", values, graph.constant(centers, given))
    if given == np.float32:  # What rounding takes from a large center would show beside a small scale.
        values = graph.node("Sub", values, graph.constant(centers - rounded(centers, given), given))
    values = graph.node("Div", values, graph.constant(scales, given))
    values = values if given == graph.dtype else graph.cast(values, graph.dtype)
    if any(logged):
        is_low = graph.node("Or", has_no_logarithm, graph.node("Less", values, LEAST_LOGARITHM))
        is_low = graph.node("And", graph.constant(logged, np.bool_), is_low)
        values = graph.node("Where", is_low, LEAST_LOGARITHM, values)
    if not any(filled := [export.imputes and not form.keeps_gaps for form in forms]):
        return values
    is_imputed = graph.node("IsNaN", values)
    if not all(filled):
        is_imputed = graph.node("And", graph.constant(filled, np.bool_), is_imputed)
    return graph.node("Where", is_imputed, 0, values)


def _encode_one_hot(graph: Graph, form: OneHot, codes: str, given: np.dtype[Any]) -> str:
    width = len(form.unknown)
    one_hot = graph.cast(graph.node("Equal", codes, graph.constant(range(width), given)), graph.dtype)
    is_unknown = graph.node("Sub", 1, graph.node("MatMul", one_hot, np.ones((width, 1))))
    return graph.node("Add", one_hot, graph.node("Mul", is_unknown, form.unknown))


def _encode_date(graph: Graph, form: Calendar, days: str) -> list[str]:
    def shifted_and_divided(shift: float, divisor: float) -> str:
        shifted = graph.node("Add", graph.cast(days, np.float64), graph.constant(shift, np.float64))
        return graph.node("Div", shifted, graph.constant(divisor, np.float64))

    parts = [graph.clipped(graph.cast(shifted_and_divided(-form.center, form.scale), graph.dtype), -1, 1)]
    for period in form.periods:
        whole = graph.node("Floor", shifted_and_divided(CYCLE_LEAD, period))
        part = graph.cast(graph.node("Sub", shifted_and_divided(0, period), whole), graph.dtype)
        angle = graph.node("Mul", part, math.tau)
        parts += [part, add_formula(graph, trace_formula(np.cos, 1)[0], [angle]), graph.node("Sin", angle)]
    return parts


def _look_up_codes(graph: Graph, form: Lookup, codes: str, given: np.dtype[Any]) -> str:
    unknown = len(form.rows) - 1
    is_known = graph.node("Equal", codes, graph.node("Floor", graph.clipped(codes, 0, unknown, given)))
    rows = graph.cast(graph.node("Where", is_known, codes, graph.constant(unknown, given)), np.int64)
    return graph.node("Gather", form.rows, rows, axis=0)


def _add_encoder(graph: Graph, part: Networks, form: ExportForm, x: str, given: np.dtype[Any]) -> str:
    """Add the encoder and the first layer's sums. The features that all members share are not copied for each."""
    centered = graph.node("Sub", x, graph.constant(form.centers, given))
    values = {SCALED: graph.cast(graph.node("Div", centered, graph.constant(form.scales, given)), graph.dtype)}
    if form.projection is not None:
        values[PROJECTED] = graph.node("MatMul", values[SCALED], form.projection.T)
    shared: list[str] = []
    by_member: list[str] = []
    is_by_member: list[bool] = []
    for step in part.maps:
        members = part.members if step.name in part.by_member else 0
        if isinstance(step, GridMap):
            mapped = add_grid(graph, step, values[SCALED], members)
        else:
            values[step.name] = mapped = _add_feature_map(graph, step, values[step.source], members)
        if step.is_feature:
            (by_member if members else shared).append(mapped)
            is_by_member += [bool(members)] * step.width
    first = part.layers[0]
    weights = first.weights * part.factors[:, None]
    sums = graph.constant(_biases_of(first))
    for features, columns in ((shared, np.logical_not(is_by_member)), (by_member, np.array(is_by_member))):
        if features:
            product = _add_product(graph, graph.node("Concat", *features, axis=-1), weights[..., columns])
            sums = graph.node("Add", product, sums)
    return sums


def _add_feature_map(graph: Graph, step: FeatureMap, source: str, members: int) -> str:
    """Add one step of an encoder. `members` is 0 if all members share its tables."""
    # The rows come just before a table's last axis.
    tables = [graph.constant(table[..., None, :]) for table in step.tables.values()]
    (formula,) = trace_formula(step.formula, 1 + len(tables))
    if step.mixes is None:
        return add_formula(graph, formula, [graph.columns(source, step.columns), *tables])
    # From here on, values are columns by rows by terms, after any members.
    chosen = graph.node("Transpose", graph.columns(source, step.columns[:, None]), perm=[1, 0, 2])
    mixed = graph.node("MatMul", add_formula(graph, formula, [chosen, *tables]), step.mixes.swapaxes(-1, -2))
    order, shape = ([0, 2, 1, 3], [members, -1, step.width]) if members else ([1, 0, 2], [-1, step.width])
    return graph.node("Reshape", graph.node("Transpose", mixed, perm=order), graph.constant(shape, np.int64))


def _add_networks(graph: Graph, part: Networks, inputs: str, given: np.dtype[Any]) -> str:
    """Add a part's networks, and return their mean. Within an ensemble, values are members by rows by neurons."""
    first, *later = part.layers
    if part.encoder:
        sources, sums = "", _add_encoder(graph, part, part.encoder, inputs, given)
    else:
        sources = inputs if given == graph.dtype else graph.cast(inputs, graph.dtype)
        if part.shortcut and part.members > 1:
            sources = graph.node("Add", sources, np.zeros((part.members, 1, 1)))
        sums = _add_sums(graph, first, sources)
    values = _add_activation(graph, first.activation, sums)
    for layer in later:
        sources = graph.node("Concat", values, sources, axis=-1) if part.shortcut else values
        values = _add_activation(graph, layer.activation, _add_sums(graph, layer, sources))
    if part.members == 1:
        return values
    # ReduceMean takes its axes differently in the two opsets.
    return graph.node("Div", graph.node("ReduceSum", values, graph.constant([0], np.int64), keepdims=0), part.members)


def _mix_parts(graph: Graph, export: Export, means: list[str]) -> str:
    if len(means) == 1:
        return means[0]
    terms = (graph.node("Mul", mean, part.proportion) for mean, part in zip(means, export.parts, strict=True))
    return graph.node("Sum", *terms)


def _rise(graph: Graph, trend: Trend, encoded: str) -> str:
    """What is added to the sums of the rows after the trend's last day. A missing date is not late."""
    days = graph.cast(graph.columns("x", [trend.column]), np.float64)
    after = graph.cast(graph.node("Sub", days, graph.constant(trend.last, np.float64)), graph.dtype)
    late = graph.clipped(graph.node("Div", after, trend.unit), 0, LATEST)
    rise = graph.node("Add", graph.node("Mul", late, trend.slopes), trend.constants)
    for place, factors in trend.factors.items():
        rise = graph.node("Add", rise, graph.node("Mul", graph.columns(encoded, [place]), factors))
    return graph.node("Where", graph.node("Greater", late, 0), rise, 0)


def _decode_outputs(graph: Graph, export: Export, encoded: str, values: str) -> str:
    if export.classes or not export.is_scaled:
        return values
    for trend in export.trends:
        rise = _rise(graph, trend, encoded)
        values = (
            graph.node("Mul", values, graph.node("Exp", rise))
            if export.has_log_link
            else graph.node("Add", values, rise)
        )
    centers, scales = np.array([(column.center, column.scale) for column in export.numeric_targets]).T
    values = graph.node("Add", graph.node("Mul", values, scales), centers)
    if any(logged := [column.is_logarithmic for column in export.targets]):
        # The other targets may be too large for an exponent.
        powers = graph.node("Exp", graph.node("Mul", values, logged))
        values = graph.node("Where", graph.constant(logged, np.bool_), powers, values)
    if export.floored:
        is_floored = graph.constant(np.isin(range(len(export.targets)), export.floored), np.bool_)
        is_negative = graph.node("And", graph.node("Less", values, 0), is_floored)
        values = graph.node("Where", is_negative, 0, values)
    if export.exposure:
        exposures = graph.cast(graph.columns("x", [len(export.inputs)]), graph.dtype)
        # The root of a negative one is NaN, which no constant of the graph may be.
        exposures = graph.node("Where", graph.node("Less", exposures, 0), graph.node("Sqrt", exposures), exposures)
        values = graph.node("Mul", values, graph.node("Div", exposures, export.exposure.mean))
    return values


def _add_sums(graph: Graph, layer: Dense, sources: str) -> str:
    return graph.node("Add", _add_product(graph, sources, layer.weights), _biases_of(layer))


def _add_product(graph: Graph, sources: str, weights: NDArray[Any]) -> str:
    """The values of a single network have no axis for the members."""
    return graph.node("MatMul", sources, weights.swapaxes(1, 2) if len(weights) > 1 else weights[0].T)


def _biases_of(layer: Dense) -> NDArray[Any]:
    return layer.biases[:, None] if len(layer.biases) > 1 else layer.biases.ravel()


def _add_activation(graph: Graph, activation: Activation, sums: str) -> str:
    if isinstance(activation, PerNeuron):
        parts = [
            _add_activation(graph, formula, graph.columns(sums, neurons))
            for formula, neurons in activation.groups.items()
        ]
        return graph.joined(parts, [neuron for neurons in activation.groups.values() for neuron in neurons])
    if activation.name in _NATIVE_ACTIVATIONS:
        return graph.node(_NATIVE_ACTIVATIONS[activation.name], sums)
    return add_formula(graph, graph_of(activation), [sums])
