"""A loss on derivatives as the defines of cl/jets/."""

from collections.abc import Sequence

from encogpy.engines.formulas import block_of, loss_function, macro_of
from encogpy.nn.activations import Activation
from encogpy.nn.equations.activation_jets import derivatives_of
from encogpy.nn.equations.reference import seconds_of
from encogpy.nn.equations.terms import JetLoss
from encogpy.nn.topology import Topology
from encogpy.runtime.programs import Defines
from encogpy.trace.opencl import Printer


def kinds_of(topology: Topology) -> list[Activation]:
    """A layer's kind is the place of its activation here."""
    return list(dict.fromkeys(topology.activations))


def _activation_jets(activations: Sequence[Activation]) -> str:
    branches = []
    for kind, activation in enumerate(activations):
        targets = {f"f[{order}]": (graph, 1) for order, graph in enumerate(derivatives_of(activation))}
        branches += block_of(f"if (kind == {kind})", Printer(["x"], "").statements(targets)).splitlines()
    return block_of("INLINE void activation_jet(int kind, vreal x, vreal *f)", branches)


def jet_defines(topology: Topology, loss: JetLoss) -> Defines:
    """What cl/jets/layers.cl needs to know of the job."""
    firsts = [(place, channel[0]) for place, channel in enumerate(loss.channels) if len(channel) == 1]
    return {
        "CHANNELS": len(loss.channels),
        "FIRSTS(X)": " ".join(f"X{first}" for first in firsts),
        "SECONDS(X)": " ".join(f"X{second}" for second in seconds_of(loss.channels)),
        "OUTPUT_COUNT": topology.sizes[-1],
        "UNKNOWNS": topology.unknowns,
        "Y_COLUMNS": loss.targets,
        "ACTIVATION_JETS": macro_of([_activation_jets(kinds_of(topology))]),
    }


def residual_defines(loss: JetLoss) -> Defines:
    """What cl/jets/residuals.cl needs beside those."""
    count, printer = max(loss.residual_counts), Printer(["x[{}]", "targets[{}]"], "residual_table")
    body = [*printer.statements({"residuals[{}]": (loss.residuals, count)})]
    function = block_of("INLINE void residuals_of(const vreal *x, const vreal *targets, vreal *residuals)", body)
    return {
        "RESIDUALS": count,
        "RESIDUAL_FORMULAS": macro_of([*printer.tables, function, loss_function(loss.pull_back)]),
    }
