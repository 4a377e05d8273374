"""The names that Encog's .eg files use, and those under which we keep what they hold beside the network."""

from encogpy.formats.encog_fann.translation import ENCOG_GAUSSIAN, ENCOG_SIN
from encogpy.nn.activations import Activation

# Each class, less its prefix "Activation". One that is given by our name has our parameters, in the same order.
JAVA_ACTIVATIONS: dict[str, str | Activation] = {
    "Linear": "linear",
    "Sigmoid": "sigmoid",
    "TANH": "tanh",
    "LOG": "log",
    "Elliott": "elliott",
    "ElliottSymmetric": "elliott_symmetric",
    "ReLU": "encog_relu",
    "SoftMax": "softmax",
    "SIN": ENCOG_SIN,
    "Gaussian": ENCOG_GAUSSIAN,
    "SteepenedSigmoid": "encog_steepened_sigmoid",
    "BipolarSteepenedSigmoid": "encog_bipolar_steepened_sigmoid",
    "ClippedLinear": "encog_clipped_linear",
    "Ramp": "encog_ramp",
    "Step": "encog_step",
    "BiPolar": "encog_bipolar",
    "Competitive": "encog_competitive",
    "SmoothReLU": "softplus",
}
# C# has two of the formulas under each other's name.
CSHARP_ACTIVATIONS = JAVA_ACTIVATIONS | {
    "BipolarSteepenedSigmoid": JAVA_ACTIVATIONS["ClippedLinear"],
    "ClippedLinear": JAVA_ACTIVATIONS["BipolarSteepenedSigmoid"],
}
# Both write "java" in the first line, but C# counts its milliseconds from the year 1.
CSHARP_EPOCH = 62_135_596_800_000
CONNECTION_LIMIT = "CONNECTION_LIMIT"

# Keys of a network's settings. Each line of the PARAMS section is under PARAM and its own key.
SETTING, PARAM = "encog.", "encog.param."
VERSION = "encog.version"
CSHARP = "encog.csharp"
INPUT_ACTIVATION = "encog.input_activation"
TRAINED_LAYERS = ("beginTraining", "endTraining")
