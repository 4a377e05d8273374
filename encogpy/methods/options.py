"""The options that decide which weights a trainer arrives at."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from encogpy.errors import OptionError
from encogpy.methods.catalog import METHODS, as_methods
from encogpy.methods.rules import Method
from encogpy.nn.losses.catalog import LOSS_NAMES
from encogpy.nn.losses.loss import Loss
from encogpy.nn.topology import EMBEDDING, MAX_LAYERS
from encogpy.support.checks import whole_number
from encogpy.support.options.declaring import Converted, OptionSet, declare, option_set
from encogpy.support.options.kinds import Choice, Kind, Number, Switch, WholeNumber
from encogpy.support.spelling import option_name

PRECISIONS = ("float32", "half", "float64")

PerMember: TypeAlias = Converted[float | Iterable[float], float | tuple[float, ...]]


class _Methods(Kind):
    """A method, or one for each member. A name stays a name, since its settings then depend on the network."""

    def check(self, keyword: str, value: Any) -> str | Method | tuple[Method, ...]:
        methods = as_methods(value)
        return value if isinstance(value, str) else methods


class _Layers(Kind):
    """Indices of layers, and the word for the encoder. They become a set, since a tuple has a value for each member."""

    def check(self, keyword: str, value: Any) -> frozenset[int | str]:
        listed = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
        if words := [item for item in listed if isinstance(item, str) and item != EMBEDDING]:
            raise OptionError(f"{option_name(keyword)} takes indices of layers and {EMBEDDING!r}, not {words[0]!r}.")
        name = f"A layer in {option_name(keyword)}"
        return frozenset(x if isinstance(x, str) else whole_number(name, x, at_least=-MAX_LAYERS) for x in listed)

    def parse(self, text: str) -> list[int | str]:
        return [int(item) if item.strip().removeprefix("-").isdecimal() else item.strip() for item in text.split(",")]


@option_set
class TrainingOptions(OptionSet):
    """What a trainer minimises, and how."""

    method: str | Method | Iterable[str | Method] = declare(
        "irprop+", _Methods(choices=METHODS), "The training method: its name, or an object with its settings."
    )
    loss: str | Loss | Callable[[Any, Any], Any] | None = declare(
        None,
        Kind(choices=LOSS_NAMES),
        "What to minimise. The default is cross_entropy for a softmax output, and otherwise mse. In Python it may be "
        "your own NumPy function of one row's outputs and targets.",
    )
    precision: str = declare(
        "float32", Choice(choices=PRECISIONS), "The least precision of the arithmetic: half, float32 or float64."
    )
    batch_size: int | None = declare(
        None,
        WholeNumber(at_least=1, metavar="ROWS"),
        "The rows in a mini-batch, and an iteration is then one epoch. The default is all rows.",
    )
    shuffle: bool = declare(True, Switch(), "Give the rows a new order in each epoch.")
    seed: int | None = declare(
        None, WholeNumber(at_least=0), "Decides the order of the mini-batches, and dropout. The default is random."
    )
    l1: PerMember = declare(
        0.0, Number(at_least=0, per_member=True), "The penalty on the sum of abs(weight), biases excluded."
    )
    l2: PerMember = declare(
        0.0, Number(at_least=0, per_member=True), "The penalty on half the sum of squared weights, biases excluded."
    )
    flat_spot: float = declare(
        0.0, Number(at_least=0), "Added to the derivative of hidden sigmoid layers, as Encog adds 0.1."
    )
    dropout: PerMember = declare(
        0.0,
        Number(at_least=0, below=1, per_member=True, metavar="SHARE"),
        "The proportion of the hidden units that each training step leaves out of each row.",
    )
    freeze: Converted[int | str | Iterable[int | str], frozenset[int | str]] = declare(
        (),
        _Layers(metavar="LAYERS"),
        "The layers whose weights stay as they are, counted from 0 at the input side. embedding names the encoder.",
    )
