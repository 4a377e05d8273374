"""What both mini-batch engines need of a job."""

from dataclasses import replace

import numpy as np

from encogpy.engines.defines import function_defines, kind_of, padded_parameters
from encogpy.engines.engine import Declined, Job
from encogpy.nn.activations import Activation, needs_row
from encogpy.nn.encoders.embedding import Embedding, EmbeddingParts
from encogpy.nn.features import Feature
from encogpy.nn.losses.catalog import as_loss
from encogpy.nn.losses.deviances import Deviance
from encogpy.nn.losses.elementwise import LogDeviation, SquaredError
from encogpy.nn.topology import Topology
from encogpy.runtime.programs import Defines
from encogpy.runtime.reals import real_type
from encogpy.support.arrays import Floats

FEATURES = frozenset({Feature.ENCODER, Feature.DROPOUT})
# These are always compiled in, so that the usual networks share one build.
_USUAL = [Activation(name) for name in ("linear", "relu", "silu", "tanh", "exp")]
# cl/nn/activations.cl has the same values.
_LOG_DEVIATION = -3
_DEVIANCE_KINDS = {"linear": -4, "exp": -5}


def require_supported(job: Job) -> None:
    """Decline the layers and the encoders that the kernels have no code for."""
    if whole_row := [activation.name for activation in job.topology.activations[:-1] if needs_row(activation)]:
        raise Declined(f"does not support a hidden {whole_row[0]} layer")
    if not isinstance(encoder := job.topology.encoder, Embedding | None):
        raise Declined(f"does not support the encoder {type(encoder).__name__}")


def embedding_parts(topology: Topology) -> EmbeddingParts | None:
    """The tables of the one encoder that the kernels have a fused copy of."""
    return topology.encoder.parts if isinstance(topology.encoder, Embedding) else None


def _kind_of_loss(job: Job) -> int | None:
    """The kind that stands for the output layer and its loss together, if there is one."""
    output = job.topology.activations[-1].name
    if isinstance(job.loss, Deviance):
        return _DEVIANCE_KINDS.get(output)
    return _LOG_DEVIATION if job.loss == LogDeviation() and output == "linear" else None


def layer_kinds(job: Job) -> list[int]:
    *hidden, last = map(kind_of, job.topology.activations)
    return [*hidden, _kind_of_loss(job) or last]


def shared_defines(job: Job) -> Defines:
    """The losses that `fit` uses share a build too, and the last layer's kind chooses among them."""
    activations = [*_USUAL, *job.topology.activations]
    has_encoder = {"HAS_ENCODER": job.topology.encoder is not None}
    if job.loss != as_loss(None, job.topology.activations[-1]) and not _kind_of_loss(job):
        return {**function_defines(job, activations), **has_encoder}
    defines = function_defines(replace(job, loss=SquaredError()), activations, LogDeviation())
    return {**defines, "LOSS_BY_KIND": True, **has_encoder}


def activation_parameters(job: Job) -> Floats:
    """The first stands for the inputs. The last has the parameters of a loss that its kind stands for."""
    listed = [padded_parameters(activation.parameters) for activation in (_USUAL[0], *job.topology.activations)]
    if _kind_of_loss(job):
        listed[-1] = padded_parameters(job.loss.parameters)
    return np.array(listed, real_type(job.precision))
