"""Prediction on a device."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from encogpy.engines.engine import Engine, Job
from encogpy.engines.ready import run_on_ready
from encogpy.methods.options import PRECISIONS
from encogpy.nn.bundle import networks_of, parts_of
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.exposures import at_exposures
from encogpy.nn.losses.catalog import as_loss
from encogpy.nn.network import topology_of
from encogpy.nn.predictor import (
    check_encoded,
    decode_outputs,
    encode_inputs,
    exposures_of,
    finite_outputs,
    host_outputs,
    stacks_of,
    warn_if_out_of_range,
    with_trend,
)
from encogpy.nn.stacked import Stack, StackedModel, mix_outputs
from encogpy.runtime.devices import NUMPY, Device
from encogpy.support.arrays import Floats
from encogpy.support.checks import one_of
from encogpy.support.subclasses import require_no_override

# Up to this many multiplications, NumPy has finished before the kernels of one topology would be compiled.
_HOST_WORK = 3 * 10**10
# Up to this many, float32 would save less than a millisecond.
_SLIGHT_WORK = 10**7
# An engine stays ready, and its kernels are cached, so compiling may be spread over this many predictions.
_EXPECTED_CALLS = 3000


def predict(
    net: Model,
    x: Any,
    device: str | Device = "auto",
    *,
    precision: str = "float32",
    engine: str = "auto",
) -> Floats:
    """Return what `net.predict(x)` does, computed on a device. It pays for many rows.

    Parameters
    ----------
    net : FlatNetwork, Ensemble, Mixture or TableModel
        The model.
    x : array or DataFrame
        The rows, as `net.predict` takes them.
    device : str or Device
        "auto", "gpu", "cpu", "numpy", an id such as "gpu:1", or an item of `devices()`.
    precision : {"half", "float32", "float64"}
        The least precision to compute in.
    engine : str
        The name of an engine, or "auto" for the fastest one that suits.

    Returns
    -------
    ndarray
        Rows by outputs, in the units of `net.predict`.

    Raises
    ------
    DataError
        If `x` does not suit the model, or a weight or an output is not finite.
    OptionError
        If `net` is no model, or the engine cannot run it.
    DeviceNotFoundError
        If there is no device of the kind that was asked for.

    Examples
    --------
    >>> eg.predict(eg.FlatNetwork([2, 1], weights=[1, 2, 10]), [[1, 1]], "numpy").tolist()
    [[13.0]]
    """
    topology_of(members_of(net)[0])  # It refuses what is no model.
    for model in (net, networks_of(net)):
        require_no_override(model, "model", ["predict"], "Call its own predict, which runs on the host.")
    inputs = encode_inputs(net, x, check=False)
    warn_if_out_of_range(net, inputs)
    outputs = raw_outputs(net, inputs, device, precision, engine)[0]
    return decode_outputs(net, at_exposures(outputs, exposures_of(net, x))) if net.encoding else outputs


def raw_outputs(
    model: Model,
    inputs: Floats,
    device: str | Device,
    precision: str,
    engine: str,
    *,
    with_spread: bool = False,
    memory_limit: int | None = None,
) -> tuple[Floats, Floats]:
    """The members' mean and spread for encoded inputs, in encoded units."""
    precision = one_of("precision", precision, PRECISIONS)
    if device in ("numpy", NUMPY) and engine in ("auto", "numpy"):
        mean, spread = host_outputs(model, check_encoded(model, inputs), with_spread=with_spread)
        return finite_outputs(mean), finite_outputs(spread)
    stacks = stacks_of(model)
    results = []
    for stack in stacks:
        # With the default loss, this may be a kernel that training has already compiled.
        loss = as_loss(None, stack.topology.activations[-1])
        job = Job.over(inputs, stack.topology, loss, precision, len(inputs))
        job = replace(job, memory_limit=memory_limit, expected_steps=_EXPECTED_CALLS, may_be_persistent=False)
        results.append(run_on_ready(device, engine, job, partial(outputs_on, stack, inputs, with_spread=with_spread)))
    mean, spread = mix_outputs(stacks, results)
    return with_trend(model, inputs, mean), spread


def held_out_outputs(model: Model, inputs: Floats, device: str | Device, memory_limit: int | None = None) -> Floats:
    """The mean for a fit's own rows, in encoded units and float32 at least. Only a large job goes to the device."""
    if device in ("numpy", NUMPY) or device_for(model, len(inputs), "auto", "auto") == "numpy":
        dtype = np.float64 if _work(model, len(inputs)) <= _SLIGHT_WORK else np.float32
        return finite_outputs(StackedModel(stacks_of(model), dtype).outputs(inputs)[0])
    return raw_outputs(model, inputs, device, "float32", "auto", memory_limit=memory_limit)[0]


def device_for(model: Model, rows: int, device: str | Device, engine: str) -> str | Device:
    """Leave a small job of prediction on the host, unless the user has chosen."""
    is_small = _work(model, rows) <= _HOST_WORK * len(parts_of(model))
    return "numpy" if device == engine == "auto" and is_small else device


def _work(model: Model, rows: int) -> int:
    """About how many multiplications the model takes for these rows."""
    return rows * sum(net.topology.weight_count for net in members_of(model))


def outputs_on(stack: Stack, x: Floats, engine: Engine[Any], *, with_spread: bool = False) -> tuple[Floats, Floats]:
    """The mean and the spread of networks that this engine was made for."""
    mean, spread = engine.outputs(x, np.asarray(stack.weights), with_spread)
    return finite_outputs(mean), finite_outputs(spread)
