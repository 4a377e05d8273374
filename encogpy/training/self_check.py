"""Each engine of a device against NumPy, on a small problem."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from encogpy.engines.engine import Engine, Job
from encogpy.engines.select import engines_for
from encogpy.errors import EncogError, EncogWarning, OptionError
from encogpy.methods.rules import Backprop
from encogpy.nn.dataset import Dataset
from encogpy.nn.losses.catalog import as_loss
from encogpy.nn.network import FlatNetwork
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.training.prediction import predict
from encogpy.training.trainer import Trainer

_TOLERANCES = {"float32": 1e-5, "float64": 1e-12, "half": 3e-3}
# Sizes that fill no tile exactly.
_SIZES, _ROWS = (19, 37, 21, 5), 1001


@dataclass(frozen=True)
class Finding:
    """The largest error, relative to the largest value. Without one, `problem` says what went wrong."""

    engine: str
    precision: str
    error: float | None = None
    problem: str = ""

    @property
    def is_sound(self) -> bool:
        """Whether the engine ran, and its error is within what its precision promises."""
        return self.error is not None and self.error <= _TOLERANCES[self.precision]


def _network() -> FlatNetwork:
    return FlatNetwork(_SIZES, activation=["tanh", "silu"], output="softmax", seed=0)


def _results(device: Device | str, engine: str, precision: str) -> list[Floats]:
    """The outputs, the loss, the gradient, and the weights after an epoch of shuffled batches."""
    random = np.random.default_rng(0)
    net = _network()
    x = random.normal(size=(_ROWS, _SIZES[0]))
    data = Dataset(x, x[:, : _SIZES[-1]].argmax(axis=1), sample_weight=random.random(_ROWS))
    outputs = predict(net, x, device, precision=precision, engine=engine)
    options = {"batch_size": 400, "seed": 0, "l2": 1e-3, "method": Backprop(0.1)}
    with Trainer(net, data, device=device, engine=engine, precision=precision, **options) as trainer:  # type: ignore[arg-type]
        loss, gradient = trainer.evaluate()
        trainer.iterate()
    return [outputs, np.array(loss), gradient, net.weights]


def _precisions_of(engine: type[Engine[Any]], device: Device) -> list[str]:
    """The precisions to try. Half is one only if the engine has it in every pass, prediction included."""
    topology = _network().topology
    loss = as_loss(None, topology.activations[-1])
    in_half = Job(topology, loss, "half", _ROWS, may_be_persistent=False)
    return ["float32", "float64", *(["half"] if engine.precision_for(device, in_half) == "half" else [])]


def check_engines(device: Device) -> Iterator[Finding]:
    """Compare each engine of a device with NumPy, in each precision that it has."""
    expected = _results("numpy", "auto", "float64")
    for engine in engines_for(device):
        for precision in _precisions_of(engine, device):
            try:
                with warnings.catch_warnings(action="error", category=EncogWarning):
                    found = _results(device, engine.name, precision)
            except OptionError:
                continue  # The engine or the device does not offer this precision.
            except (EncogError, EncogWarning) as error:
                yield Finding(engine.name, precision, problem=str(error))
                continue
            pairs = zip(found, expected, strict=True)
            errors = [np.abs(actual - right).max() / np.abs(right).max() for actual, right in pairs]
            yield Finding(engine.name, precision, float(np.max(errors)))
