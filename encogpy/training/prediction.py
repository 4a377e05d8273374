"""Prediction on a device."""

from dataclasses import replace
from typing import Any

from encogpy.engines.engine import Engine, Job
from encogpy.engines.ready import run_on_ready
from encogpy.methods.options import PRECISIONS
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.losses import as_loss
from encogpy.nn.network import topology_of
from encogpy.nn.predictor import finite_outputs
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.support.checks import one_of
from encogpy.support.subclasses import require_no_override

# Up to this many multiplications, NumPy has finished before a kernel would be compiled.
_HOST_WORK = 10**10


def predict(
    net: Model,
    x: Any,
    device: str | Device = "auto",
    *,
    precision: str = "float32",
    engine: str = "auto",
) -> Floats:
    """Return what `net.predict(x)` does for a network or an ensemble, computed on a device. It pays for many rows."""
    encoding = members_of(net)[0].encoding
    require_no_override(net, "model", ["predict"], "Call its own predict, which runs on the host.")
    outputs = raw_outputs(net, net._in_range(net._shaped(x)), device, precision, engine)[0]
    return net._in_own_units(outputs) if encoding else outputs


def raw_outputs(
    model: Model,
    inputs: Floats,
    device: str | Device,
    precision: str,
    engine: str,
    with_spread: bool = False,
    memory_limit: int | None = None,
) -> tuple[Floats, Floats]:
    """The members' mean and spread for encoded inputs, in encoded units."""
    topology = topology_of(members_of(model)[0])
    # With the default loss, this is the kernel that training has already compiled.
    loss = as_loss(None, topology.activations[-1])
    job = Job.over(inputs, topology, loss, one_of("precision", precision, PRECISIONS), len(inputs))
    return run_on_ready(
        device,
        engine,
        replace(job, memory_limit=memory_limit),
        lambda chosen: outputs_on(chosen, model, inputs, with_spread),
    )


def device_for(model: Model, rows: int, device: str | Device, engine: str) -> str | Device:
    """Leave a small job of prediction on the host, unless the user has chosen."""
    work = rows * sum(net.topology.weight_count for net in members_of(model))
    return "numpy" if device == engine == "auto" and work <= _HOST_WORK else device


def outputs_on(engine: Engine[Any], model: Model, x: Floats, with_spread: bool = False) -> tuple[Floats, Floats]:
    mean, spread = engine.outputs(x, model._finite_weights(), with_spread)
    return finite_outputs(mean), finite_outputs(spread)
