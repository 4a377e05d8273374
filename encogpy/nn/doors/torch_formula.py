"""An activation that PyTorch lacks, as a module. Only this file imports PyTorch as it loads.

Users' files from `torch.save` name this module and its class, so both must stay.
"""

from functools import partial
from typing import Any

import torch

from encogpy.nn.activations import Activation, graph_of
from encogpy.trace.evaluation import Program
from encogpy.trace.operations import FUNCTIONS

_OTHER_NAMES = {"power": "pow", "rint": "round", "equal": "eq", "gammaln": "lgamma", "expit": "sigmoid"}
_FUNCTIONS = {name: getattr(torch, _OTHER_NAMES.get(name, name)) for name in FUNCTIONS}


class Formula(torch.nn.Module):  # type: ignore[misc]
    """It computes the activation's graph with PyTorch's operations, so autograd follows it."""

    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.activation = activation
        self._program = Program(graph_of(activation))

    def __reduce__(self) -> tuple[type, tuple[Activation]]:
        return Formula, (self.activation,)

    def extra_repr(self) -> str:
        return str(self.activation)

    def forward(self, sums: Any) -> Any:
        as_tensor = partial(torch.as_tensor, dtype=sums.dtype, device=sums.device)
        return self._program.run([sums], _FUNCTIONS, as_tensor)[0].expand_as(sums)
