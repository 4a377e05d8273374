"""What a network needs of the step between a user's values and its own. `encogpy.tables` provides one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from encogpy.errors import DataError
from encogpy.nn.dataset import Dataset
from encogpy.support.arrays import Floats


class Preprocessor(ABC):
    """Encodes a network's inputs and targets, and decodes its outputs."""

    @property
    @abstractmethod
    def widths(self) -> tuple[int, int]:
        """The inputs and the outputs that a network must have."""

    @property
    @abstractmethod
    def classes(self) -> NDArray[Any] | None:
        """A classifier's labels, in the order of its outputs. None for regression."""

    @property
    @abstractmethod
    def is_multilabel(self) -> bool:
        """Whether each target is yes or no, and each output its probability."""

    @property
    @abstractmethod
    def positive_index(self) -> int | None:
        """Of two classes, the output of the positive one. Otherwise None."""

    @property
    @abstractmethod
    def digest(self) -> bytes:
        """Marks the data sets that this has encoded."""

    @property
    @abstractmethod
    def target_scaling(self) -> tuple[Floats, Floats]:
        """The centre and the scale of each target, or of its logarithm."""

    @property
    @abstractmethod
    def has_log_link(self) -> bool:
        """Whether the networks' sums are the logarithms of the targets' means."""

    @property
    @abstractmethod
    def logarithmic_targets(self) -> list[int]:
        """The targets that the network learns the logarithm of."""

    @abstractmethod
    def dataset(self, table: Any) -> Dataset:
        """Encode a table that has the targets too."""

    @abstractmethod
    def encode_dataset(self, data: Dataset) -> Dataset:
        """Encode a data set of the original columns."""

    @abstractmethod
    def encode_inputs(self, values: Any, *, lazily: bool = False) -> Floats:
        """Encode a table by its names, or an array by its order. If `lazily`, the result may be a `Piecewise`."""

    @abstractmethod
    def exposures_in(self, values: Any) -> Floats | None:
        """For the rows that `encode_inputs` takes, what their outputs are multiplied by. None without an exposure."""

    @abstractmethod
    def within_range(self, values: Floats) -> Floats:
        """Predictions or bounds in the user's units, held to what the targets can be."""

    @abstractmethod
    def unscale_targets(self, outputs: Floats) -> Floats:
        """The values that would be encoded as these."""

    @abstractmethod
    def decode_outputs(self, outputs: Floats) -> Floats:
        """What a network's outputs predict, in the user's units."""

    @abstractmethod
    def output_slopes(self, outputs: Floats) -> Floats:
        """The derivative of `decode_outputs` at these outputs."""

    @abstractmethod
    def derivatives_by_columns(self, jacobian: Floats, x: Floats) -> Floats:
        """Take rows by outputs by the network's inputs, and return the derivatives by the numeric columns."""

    @abstractmethod
    def range_note(self, x: Floats, margin: float = 1e-6, place: Callable[[int], str] | None = None) -> str:
        """Of the encoded rows that leave the training range by more than this share of it, if there are any."""


def encoded_for(encoding: Preprocessor | None, data: Dataset) -> Dataset:
    """The data as a network with this encoding takes it: encoded exactly once."""
    if encoding is None or not isinstance(data, Dataset) or not len(data) or data._mark == encoding.digest:
        return data
    if data.dy_dx is not None:
        raise DataError("dy_dx needs a network with no encoding, since that would scale x and y. Make a FlatNetwork.")
    if data._mark is not None:
        raise DataError("This data set was encoded for another model. Encode the table with this one's encoding.")
    return encoding.encode_dataset(data)
