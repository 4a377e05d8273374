"""Prediction on a device."""

from typing import Any

from numpy.typing import ArrayLike

from encogpy.engines.base import Engine, Job
from encogpy.engines.choice import run_on
from encogpy.model.arrays import Floats, as_inputs
from encogpy.model.ensemble import Model, mean_and_spread, members_of
from encogpy.model.losses import as_loss
from encogpy.model.network import topology_of
from encogpy.model.options import one_of
from encogpy.model.run import PRECISIONS
from encogpy.runtime.devices import Device


def predict(
    net: Model,
    x: ArrayLike,
    device: str | Device = "auto",
    *,
    precision: str = "float32",
    engine: str = "auto",
) -> Floats:
    """Return what `net.predict(x)` does for a network or an ensemble, computed on a device. It pays for many rows."""
    return predict_with_spread(net, x, device, precision, engine, with_spread=False)[0]


def predict_with_spread(
    model: Model, x: ArrayLike, device: str | Device, precision: str, engine: str, with_spread: bool
) -> tuple[Floats, Floats]:
    topology = topology_of(members_of(model)[0])
    inputs = as_inputs(x, topology.sizes[0])
    # With the default loss, this is the kernel that training has already compiled.
    loss = as_loss(None, topology.activations[-1])
    job = Job.over(inputs, topology, loss, one_of("precision", precision, PRECISIONS), len(inputs))
    return run_on(device, engine, job, lambda chosen: outputs_on(chosen, model, inputs, with_spread))


def outputs_on(engine: Engine[Any], model: Model, x: Floats, with_spread: bool = False) -> tuple[Floats, Floats]:
    def outputs(weights: Floats) -> Floats:
        engine.set_weights(weights[None])
        return engine.outputs(x)

    return mean_and_spread(model, outputs, with_spread)
