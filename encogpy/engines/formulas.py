"""Activations and losses as the functions that cl/nn/activations.cl and losses.cl describe, from their graphs."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from encogpy.nn.activations import Activation, TracedActivation, formula_of
from encogpy.nn.losses.loss import Loss
from encogpy.nn.losses.traced import TracedRowLoss
from encogpy.support.arrays import Floats
from encogpy.trace.opencl import Printer
from encogpy.trace.tracing import trace_formula

_PARAMETERS = [f"(vreal)p.{field}" for field in "xyzw"]


def kernel_name(activation: Activation) -> str:
    """A name in the kernels, where activations that differ only in their parameters are one."""
    return (
        f"traced_{activation.graph.digest[:8].hex()}" if isinstance(activation, TracedActivation) else activation.name
    )


def block_of(head: str, statements: Iterable[str]) -> str:
    return "\n".join([f"{head} {{", *(f"    {statement}" for statement in statements), "}"])


def macro_of(functions: Iterable[str]) -> str:
    """Functions as the text of one define."""
    return "\n".join(functions).replace("\n", " \\\n")


@lru_cache(maxsize=256)
def activation_function(activation: Activation) -> str:
    formula = formula_of(activation)

    def branch(head: str, function: Callable[..., Floats]) -> list[str]:
        (graph,) = trace_formula(function, 1 + len(activation.parameters))
        return block_of(head, Printer(["x", *_PARAMETERS], "").statements({"result": (graph, 1)})).splitlines()

    body = ["vreal result;", *branch("if (derivative)", formula.derivative), *branch("else", formula.value)]
    head = f"INLINE vreal activation_{kernel_name(activation)}(bool derivative, vreal x, real4 p)"
    return block_of(head, [*body, "return result;"])


@lru_cache(maxsize=256)
def loss_function(loss: Loss) -> str:
    """It is empty for a loss whose function is in a file."""
    if not (graphs := loss.graphs()):
        return ""
    value, derivative = graphs
    if isinstance(loss, TracedRowLoss):
        printer, count = Printer(["x[{}]", "targets[{}]"], "loss_table"), loss.outputs
        arguments = "const vreal *x, const vreal *targets"
    else:
        printer, count, arguments = Printer(["x", "target"], ""), 1, "vreal x, vreal target"
    body = [*printer.statements({"derivatives[{}]": (derivative, count), "const vreal loss": (value, 1)})]
    head = f"INLINE vreal loss_{loss.kernel}({arguments}, real4 p, vreal *derivatives)"
    return "\n".join([*printer.tables, block_of(head, [*body, "return loss;"])])
