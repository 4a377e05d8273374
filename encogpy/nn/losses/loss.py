"""What every loss offers. Its kernel is traced from `measure`, or is the one in cl/nn/losses.cl that `kernel` names."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import ClassVar

import numpy as np

from encogpy.nn.activations import Activation
from encogpy.nn.features import Feature
from encogpy.support.arrays import Floats
from encogpy.support.attributes import frozen
from encogpy.trace.graph import Node
from encogpy.trace.tracing import trace_formula

# A kernel holds a whole row's outputs, targets and derivatives in private memory.
_MOST_ROW_OUTPUTS = 1024


@frozen()
class Loss(ABC):
    """What training minimises. Its fields are the user's settings, and its methods are for the engines."""

    name: ClassVar[str]
    kernel: ClassVar[str]
    # It takes the output layer's sums, not its outputs.
    from_sums: ClassVar[bool] = False
    # It takes whole rows, and a row is one term of the mean. Otherwise each output is.
    needs_row: ClassVar[bool] = False
    # Its kernel is traced from `measure`, which is elementwise.
    is_traced: ClassVar[bool] = False

    @abstractmethod
    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Return each element's part of the loss, and the derivative of their sum by `values`."""

    def of_outputs(self, outputs: Floats, targets: Floats) -> Floats:
        """Return each element's part of the loss where there are no sums, as for the mean of several networks."""
        return self.measure(outputs, targets)[0]

    @property
    def takes_gaps(self) -> bool:
        """Whether a target may be missing, as NaN."""
        return not self.needs_row

    def where_present(self, values: Floats, targets: Floats) -> Floats:
        """Losses or derivatives with 0 for each missing target. A loss of whole rows sees to that itself."""
        return values if self.needs_row else np.where(np.isnan(targets), 0.0, values)

    def estimates(self, outputs: Floats) -> Floats:
        """What the outputs say of each target."""
        return outputs

    @property
    def parameters(self) -> tuple[float, ...]:
        """The numbers that its kernel reads."""
        return astuple(self)

    @property
    def constants(self) -> Mapping[str, int | Sequence[float]]:
        """Further defines for its kernel."""
        return {}

    def graphs(self) -> Sequence[Node]:
        """The loss and its derivative as functions of the values and the targets, or none if its kernel is a file's."""
        return trace_formula(self.measure, 2) if self.is_traced else ()

    def target_width(self, outputs: int) -> int:
        """The columns of y. Only a loss that `needs_row` may have others than the outputs."""
        return outputs

    def features(self, outputs: int) -> list[Feature]:
        """What it needs of an engine."""
        if not self.needs_row:
            return []
        if max(outputs, targets := self.target_width(outputs)) > _MOST_ROW_OUTPUTS:
            return [Feature.LARGE_ROW_LOSS]
        return [Feature.ROW_LOSS, *[Feature.EXTRA_TARGETS] * (targets > outputs)]

    def require_suitable(self, outputs: int, activation: Activation) -> None:  # noqa: B027
        """Refuse an output layer that this loss cannot measure."""

    def terms_per_row(self, outputs: int) -> int:
        """How many terms of the mean loss one row is."""
        return 1 if self.needs_row else outputs
