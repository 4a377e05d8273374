"""A job as preprocessor defines. With the functions of formulas.py, they are all the OpenCL C that Python writes."""

from collections.abc import Iterable, Mapping, Sequence

from encogpy.engines.engine import Declined, Job
from encogpy.engines.formulas import activation_function, kernel_name, loss_function, macro_of
from encogpy.nn.activations import FORMULAS, MAX_PARAMETERS, Activation, TracedActivation, needs_row, needs_sum
from encogpy.nn.features import Feature
from encogpy.nn.losses.loss import Loss
from encogpy.nn.topology import Layer
from encogpy.runtime.programs import Defines
from encogpy.trace.opencl import literal

# Compiling takes longer with every layer, and past this depth longer than it could save.
MAX_COMPILED_LAYERS = 12
# The codes of cl/nn/activations.cl for the functions of a whole row.
_ROW_KINDS = {"softmax": -1, "encog_competitive": -2}


def kind_of(activation: Activation) -> int:
    """Return the number by which kernels know an activation."""
    if isinstance(activation, TracedActivation):
        return len(FORMULAS) + (int.from_bytes(activation.graph.digest[:4]) >> 2)
    return _ROW_KINDS.get(activation.name) or list(FORMULAS).index(activation.name)


def padded_parameters(parameters: Sequence[float]) -> list[float]:
    """Return parameters filled out with zeros, as a kernel's real4 holds them."""
    return [*parameters, *[0.0] * (MAX_PARAMETERS - len(parameters))]


def _reals(values: Iterable[float]) -> str:
    return ", ".join(map(literal, values))


def _real4(parameters: Sequence[float]) -> str:
    return f"(real4)({_reals(padded_parameters(parameters))})"


def needs_spare(layer: Layer) -> bool:
    """Whether a hidden layer needs scratch beside its outputs: for its sums, or for a softmax's derivatives."""
    return needs_sum(layer.activation) or needs_row(layer.activation)


def function_defines(job: Job, activations: Iterable[Activation], *other_losses: Loss) -> Defines:
    """The loss, and the activations that the kernel can choose between."""
    by_name = {kernel_name(activation): activation for activation in activations if not needs_row(activation)}
    used = sorted(by_name.items())
    outputs = job.topology.sizes[-1] if Feature.ROW_LOSS in job.features else 0
    return {
        "ACTIVATIONS(X)": " ".join(f"X({kind_of(a)}, {name}, {int(needs_sum(a))})" for name, a in used),
        "ACTIVATION_FORMULAS": macro_of(activation_function(activation) for _, activation in used),
        "LOSS": job.loss.kernel,
        "LOSS_FORMULAS": macro_of(map(loss_function, (job.loss, *other_losses))),
        "LOSS_PARAMETERS": _real4(job.loss.parameters),
        "LOSS_FROM_SUMS": job.loss.from_sums,
        "LOSS_NEEDS_ROW": job.loss.needs_row,
        "LOSS_OUTPUTS": outputs,
        "LOSS_TARGETS": outputs and job.loss.target_width(outputs),
        **{name: value if isinstance(value, int) else _reals(value) for name, value in job.loss.constants.items()},
    }


def require_compilable(job: Job) -> None:
    """Decline a job that the kernels with the shape compiled in cannot take."""
    if len(job.topology.layers) > MAX_COMPILED_LAYERS:
        raise Declined(f"compiles at most {MAX_COMPILED_LAYERS} layers")
    if job.drops and any(map(needs_row, job.topology.activations[:-1])):
        raise Declined("does not support dropout on a softmax layer")


def shape_defines(job: Job, fields: Sequence[Mapping[str, int]], first_target: int) -> Defines:
    """Each layer as a constant struct with these further fields, and macros that walk the layers."""
    layers = job.topology.layers
    last, lowest = len(layers) - 1, job.topology.lowest_to_learn
    defines: dict[str, int | str] = {}
    for index, (layer, extra) in enumerate(zip(layers, fields, strict=True)):
        members = {
            "inputs": layer.inputs,
            "outputs": layer.outputs,
            "kind": kind_of(layer.activation),
            "parameters": _real4(layer.activation.parameters),
            "is_last": int(index == last),
            "learns": int(job.topology.learns(index)),
            "first_unit": sum(job.topology.sizes[1 : index + 1]),
            **extra,
        }
        defines[f"LAYER_{index}"] = f"((Layer){{{', '.join(f'.{k} = {v}' for k, v in members.items())}}})"
    return {
        **function_defines(job, job.topology.activations),
        **defines,
        "DROPOUT": job.drops,
        "FIRST_TARGET": first_target,
        "Y_COLUMNS": job.y_columns,
        "INPUTS": job.topology.sizes[0],
        "LAST_LAYER": f"LAYER_{last}",
        "LAYERS(X)": " ".join(f"X(LAYER_{index})" for index in range(last + 1)),
        "HIDDEN_LAYERS_DOWNWARD(X)": " ".join(f"X(LAYER_{i}, LAYER_{i + 1})" for i in reversed(range(lowest, last))),
        "LOWEST_LAYER": lowest,
    }
