"""What stands in for a network that training never improved: its first weights would be a random function."""

import numpy as np

from encogpy.errors import warn
from encogpy.nn.network import FlatNetwork, current_weights
from encogpy.tabular.problem import Problem

_LEAST_PROPORTION = 1e-9


def baseline_like(net: FlatNetwork, problem: Problem) -> FlatNetwork:
    """A copy that predicts the training rows' mean, or their proportions of the classes."""
    baseline = net.copy()
    output_layer = baseline.topology.layers[-1].matrix(baseline.weights)
    output_layer[:] = 0
    if (proportions := problem.encoding.target_columns[0].shares) and not problem.settings.balanced:
        output_layer[:, -1] = np.log(np.maximum(proportions, _LEAST_PROPORTION))
    return baseline


def warn_of_baselines(nets: list[FlatNetwork]) -> None:
    """Warn if half of a model's members, or more, ignore the inputs."""
    constant = sum(not net.topology.layers[-1].matrix(current_weights(net))[:, :-1].any() for net in nets)
    if 2 * constant >= len(nets):
        whose = "The model predicts" if constant == len(nets) else f"{constant} of {len(nets)} networks predict"
        warn(
            f"{whose} the same for every row, because training never lowered the loss on held-out rows. "
            "The inputs may say nothing of the target, the held-out rows may follow another rule than the others, "
            "or the iterations may be too few."
        )
