"""A network's encoder in a model file. docs/file-format.md describes the layout."""

from collections.abc import Collection
from typing import Any

import numpy as np

from encogpy.formats.hdf5.io import get_array, get_attribute, get_group, put_array, text
from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.encoders.encoder import Encoder, encoder_from
from encogpy.support.faults import Unreadable

# Each is the name of a group too. An embedding has its own, and any other encoder names its kind.
FEATURES = EMBEDDING, _ENCODER = "input_stage", "encoder"
_KIND = "kind"


def write_encoder(network: Any, encoder: Encoder) -> str:
    """Write it into the network's group, and return the feature that a reader needs."""
    feature = EMBEDDING if encoder.kind == Embedding.kind else _ENCODER
    group = network.create_group(feature)
    if feature == _ENCODER:
        group.attrs[_KIND] = text(encoder.kind)
    for name, value in encoder.describe().items():
        if isinstance(value, np.ndarray):
            put_array(group, name, value.astype(np.uint8) if value.dtype == np.bool_ else value)
        else:
            group.attrs[name] = int(value)
    return feature


def read_encoder(network: Any, features: Collection[str], inputs: int) -> Encoder | None:
    """Return the encoder in a network's group, if the file's `features` say that there is one."""
    if not (found := [feature for feature in FEATURES if feature in features]):
        return None
    if len(found) > 1:
        raise Unreadable("its network has two encoders")
    group = get_group(network, found[0])
    kind = get_attribute(group, _KIND, "S") if found[0] == _ENCODER else Embedding.kind
    arrays = {name: get_array(group, name, "fiu") for name in group}
    numbers = {name: get_attribute(group, name, "iu") for name in group.attrs if name != _KIND}
    return encoder_from(kind, arrays | numbers, inputs)
