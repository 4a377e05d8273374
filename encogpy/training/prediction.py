"""Prediction on a device."""

from typing import Any

from numpy.typing import ArrayLike

from encogpy.engines.base import Engine, Job
from encogpy.engines.choice import run_on
from encogpy.model.arrays import Floats, as_inputs
from encogpy.model.losses import as_loss
from encogpy.model.network import FlatNetwork, finite_outputs, require_finite_weights, topology_of
from encogpy.model.options import one_of
from encogpy.model.run import PRECISIONS
from encogpy.runtime.devices import Device


def predict(
    net: FlatNetwork,
    x: ArrayLike,
    device: str | Device = "auto",
    *,
    precision: str = "float32",
    engine: str = "auto",
) -> Floats:
    """Return what `net.predict(x)` does, computed on a device. It pays for many rows."""
    topology = topology_of(net)
    inputs = as_inputs(x, topology.sizes[0])
    require_finite_weights(net.weights)
    # With the default loss, this is the kernel that training has already compiled.
    loss = as_loss(None, topology.activations[-1])
    job = Job.over(inputs, topology, loss, one_of("precision", precision, PRECISIONS), len(inputs))

    def outputs(chosen: Engine[Any]) -> Floats:
        chosen.set_weights(net.weights)
        return chosen.outputs(inputs)

    return finite_outputs(run_on(device, engine, job, outputs))
