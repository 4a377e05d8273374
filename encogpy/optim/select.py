"""Which optimizer carries out a method, and what each method asks of a job."""

from typing import Any

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Engine
from encogpy.engines.opencl import OpenCLEngine
from encogpy.errors import OptionError, warn
from encogpy.methods.catalog import LevenbergMarquardt, ScaledConjugateGradient
from encogpy.methods.rules import Rprop, Rule
from encogpy.methods.state import TrainingConfig
from encogpy.nn.topology import Topology
from encogpy.optim.host_rules import HostRuleOptimizer
from encogpy.optim.lm.optimizer import MarquardtOptimizer, require_suitable
from encogpy.optim.on_device import DeviceOptimizer
from encogpy.optim.on_table import TableOptimizer
from encogpy.optim.optimizer import Optimizer
from encogpy.optim.scg import ConjugateOptimizer


def checked_precision(config: TrainingConfig, topology: Topology) -> str:
    """Refuse what the method cannot do, and return the precision that it will run in."""
    method = config.first_method
    if topology.is_recurrent and config.batch_size is not None:
        raise OptionError("A network with context layers takes all its rows as one sequence. Leave batch_size out.")
    if isinstance(method, Rule):
        return config.precision
    if topology.monotonicity:
        raise OptionError(f"{method.name} cannot keep a model monotonic. Use method 'adam' or 'irprop+'.")
    if np.any(config.dropout):
        raise OptionError(f"{method.name} needs the same loss at every step. Leave dropout at 0, or use method 'adam'.")
    if config.flat_spot:
        raise OptionError(f"{method.name} needs the true gradient. Leave flat_spot at 0, or use method 'irprop+'.")
    if config.batch_size is not None:
        raise OptionError(f"{method.name} needs all rows at every step. Leave batch_size out, or use method 'adam'.")
    if isinstance(method, LevenbergMarquardt):
        require_suitable(method, config, topology)
    if config.precision != "half":
        return config.precision
    warn(f"Running in float32: half precision is too coarse for {method.name}.")
    return "float32"


def require_steady_signs(config: TrainingConfig) -> None:
    """RPROP halves a step whenever the gradient's sign flips, and cannot tell noise from an overshoot."""
    if isinstance(method := config.first_method, Rprop) and np.any(config.dropout):
        raise OptionError(
            f"RPROP ({method.name}) cannot train with dropout: the noise flips the gradient's signs, and the steps "
            "shrink to nothing. Use method 'adam', or leave dropout at 0."
        )


def optimizer_for(
    engine: Engine[Any], examples: Examples, rows: Any, config: TrainingConfig, on_host: bool = False
) -> Optimizer[Any]:
    if isinstance(config.first_method, LevenbergMarquardt):
        return MarquardtOptimizer(engine, examples, rows, config)
    if isinstance(config.first_method, ScaledConjugateGradient):
        return ConjugateOptimizer(engine, examples, rows, config)
    has_table = engine.job.topology.table_size > 0
    # Ranks reach different entries of a table, so they have to add all of its gradient up on the host.
    if isinstance(engine, OpenCLEngine) and not on_host and not (has_table and engine.job.ranks.size > 1):
        return (TableOptimizer if has_table else DeviceOptimizer)(engine, examples, rows, config)
    return HostRuleOptimizer(engine, examples, rows, config)
