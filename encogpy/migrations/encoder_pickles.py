"""The input stages in the pickles of release 0.4.0."""

from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.encoders.input_stage import InputStage

CLASSES: dict[str, dict[str, type]] = {
    "encogpy.model.inputs.embedding": {"Embedding": Embedding},
    "encogpy.model.inputs.input_stage": {"InputStage": InputStage},
}
