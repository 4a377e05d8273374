"""Derivatives of a loss that only the user knows, from its derivatives by the outputs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Engine, Job, Selection
from encogpy.engines.ready import run_on_ready
from encogpy.errors import DataError, OptionError
from encogpy.methods.options import PRECISIONS
from encogpy.nn.dataset import Dataset, unchecked_dataset
from encogpy.nn.ensemble import Model
from encogpy.nn.features import Feature
from encogpy.nn.losses.elementwise import Cotangent
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import encode_inputs, is_recurrent, output_slopes, stacks_of
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats, as_numbers, require_finite
from encogpy.support.checks import one_of

# Up to this many weights times rows, NumPy has finished before a device would have had the rows.
_HOST_WORK = 10**6
# An engine stays ready, and such a call is usually one of a loop.
_EXPECTED_CALLS = 3000


def cotangent_rows(model: Model, x: Any, cotangent: ArrayLike) -> Dataset:
    """The encoded rows, whose targets are a copy of the cotangent in the networks' own units."""
    inputs, given = encode_inputs(model, x), as_numbers(cotangent, "cotangent")
    shape = len(inputs), model.sizes[-1]
    if given.shape != shape and (given.shape, 1) != (shape[:1], shape[1]):
        raise DataError(f"cotangent must have the shape of the outputs for x, {shape}, not {given.shape}.")
    values = np.array(given.reshape(shape), np.float64)
    require_finite(values, "cotangent")
    if encoding := model.encoding:
        values *= output_slopes(model, x, inputs)
    mark = encoding.digest if encoding else None
    return unchecked_dataset(inputs, values, None, allows_gaps=False, names=((), ()), mark=mark)


def vjp(
    net: FlatNetwork, x: Any, cotangent: ArrayLike, device: str | Device, precision: str, engine: str
) -> tuple[Floats, Floats]:
    """See `FlatNetwork.vjp`."""
    if is_recurrent(net):
        raise OptionError("A network with context layers has no derivatives for one row: earlier rows act on it too.")
    data, (stack,) = cotangent_rows(net, x, cotangent), stacks_of(net)
    topology, rows = stack.topology, len(data)
    job = Job.over(data.x, topology, Cotangent(), one_of("precision", precision, PRECISIONS), rows)
    job = replace(job, by_inputs=True, expected_steps=_EXPECTED_CALLS, may_be_persistent=False)
    needs_host = rows * topology.weight_count <= _HOST_WORK or not set(topology.features) <= {Feature.ENCODER}

    def derive(chosen: Engine[Any]) -> tuple[Floats, Floats]:
        chosen.set_weights(np.asarray(stack.weights))
        loaded = chosen.load(Examples(data, topology, job.loss))
        by_weights, by_inputs = chosen.both_gradients(loaded, Selection(0, rows))
        return by_weights[0], by_inputs[0]

    by_weights: Floats = np.zeros(topology.weight_count)
    by_inputs: Floats = np.zeros(data.x.shape)
    if rows:
        device = "numpy" if device == engine == "auto" and needs_host else device
        by_weights, by_inputs = run_on_ready(device, engine, job, derive)
    if net.encoding:
        by_inputs = net.encoding.derivatives_by_columns(by_inputs[:, None], data.x)[:, 0]
    for derivatives in (by_inputs, by_weights):
        require_finite(derivatives, "The network overflows: its derivative", "Scale the inputs or the cotangent down")
    return by_weights, by_inputs
