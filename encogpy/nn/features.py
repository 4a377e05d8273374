"""What a job may need beyond a plain stack of dense layers. An engine supports a feature, or declines it by name."""

import enum


class Feature(enum.StrEnum):
    CONTEXT = "context layers"
    SHORTCUT = "shortcut connections"
    OTHER_BIAS = "a layer with no bias, or with a bias other than 1"
    PER_NEURON = "activations for each neuron"
    COMPETITIVE = "a competitive layer"
    ENCODER = "an encoder"
    DROPOUT = "dropout"
    INPUT_GRADIENT = "the gradient by the inputs"
    DERIVATIVES = "a loss on derivatives by the inputs"
    ROW_LOSS = "a loss of whole rows"
    EXTRA_TARGETS = "a loss with more targets than outputs"
    LARGE_ROW_LOSS = "a loss of whole rows with over 1,024 outputs or targets, or over 16,384 values on the way"
    IMAGE_LOSS = "an image loss"
