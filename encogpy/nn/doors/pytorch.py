"""Networks from and to a `torch.nn.Sequential`."""

import importlib.util
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.activations import Activation, ActivationLike, PerNeuron, needs_row
from encogpy.nn.doors.stack import NotAStack, StackBuilder
from encogpy.nn.features import Feature
from encogpy.nn.formulas import sigmoid
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import stacks_of

# Our names, and those of PyTorch's modules that take our parameters in order.
_MODULES = {
    **{"relu": "ReLU", "leaky_relu": "LeakyReLU", "elu": "ELU", "softplus": "Softplus", "gelu": "GELU"},
    **{"silu": "SiLU", "mish": "Mish", "sigmoid": "Sigmoid", "tanh": "Tanh"},
}
# PyTorch's softplus is its argument beyond a threshold. From this one on, that changes nothing in float32.
_SOFTPLUS_THRESHOLD = 20
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _elu(z: Any, alpha: float, width: float = 1) -> Any:
    return np.where(z > 0, z, alpha * np.expm1(np.minimum(z, 0) / width))


def _leaky(slope: float) -> ActivationLike:
    return Activation("leaky_relu", slope=slope) if slope >= 0 else lambda z: np.where(z > 0, z, slope * z)


def _prelu(module: Any) -> ActivationLike:
    if module.num_parameters > 1:
        raise NotAStack("has a slope for each neuron")
    return _leaky(module.weight.item())


def _softplus(module: Any) -> ActivationLike:
    beta, threshold = module.beta, module.threshold
    if beta == 1 and threshold >= _SOFTPLUS_THRESHOLD:
        return "softplus"
    return lambda z: np.where(beta * z > threshold, z, np.logaddexp(beta * z, 0) / beta)


def _gelu(module: Any) -> ActivationLike:
    if module.approximate == "none":
        return "gelu"
    return lambda z: z * sigmoid(math.sqrt(8 / math.pi) * (z + 0.044715 * z**3))


def _softmax(module: Any) -> ActivationLike:
    if module.dim not in (None, 1, -1):
        raise NotAStack("runs across the rows, and not along each")
    return "softmax"


_ACTIVATIONS: Mapping[str, Callable[[Any], ActivationLike]] = {
    "Identity": lambda _: "linear",
    "ReLU": lambda _: "relu",
    "SiLU": lambda _: "silu",
    "Mish": lambda _: "mish",
    "Sigmoid": lambda _: "sigmoid",
    "Tanh": lambda _: "tanh",
    "Softsign": lambda _: "elliott_symmetric",
    "LeakyReLU": lambda module: _leaky(module.negative_slope),
    "PReLU": _prelu,
    "ELU": lambda module: (
        Activation("elu", alpha=module.alpha) if module.alpha >= 0 else lambda z: _elu(z, module.alpha)
    ),
    "CELU": lambda module: lambda z: _elu(z, module.alpha, module.alpha),
    "SELU": lambda _: lambda z: _SELU_SCALE * _elu(z, _SELU_ALPHA),
    "Softplus": _softplus,
    "GELU": _gelu,
    "Softmax": _softmax,
    **dict.fromkeys(("Hardtanh", "ReLU6"), lambda module: lambda z: np.clip(z, module.min_val, module.max_val)),
    "Hardsigmoid": lambda _: lambda z: np.clip(z / 6 + 0.5, 0, 1),
    "Hardswish": lambda _: lambda z: z * np.clip(z / 6 + 0.5, 0, 1),
    "LogSigmoid": lambda _: lambda z: -np.logaddexp(-z, 0),
    "Tanhshrink": lambda _: lambda z: z - np.tanh(z),
    "Softshrink": lambda module: lambda z: z - np.clip(z, -module.lambd, module.lambd),
    "Hardshrink": lambda module: lambda z: np.where(abs(z) > module.lambd, z, 0),
    "Threshold": lambda module: lambda z: np.where(z > module.threshold, z, module.value),
}
_ADVICE = {
    "Dropout": "It does nothing in a prediction: leave it out, and give a Trainer `dropout=`",
    "Flatten": "Leave it out, and flatten each example into one row",
    "LogSoftmax": "Use Softmax, which has cross_entropy for its loss",
}


def _torch_name(module: Any) -> str:
    """The name of its class, if that is PyTorch's own. A subclass may compute anything."""
    return type(module).__name__ if type(module).__module__.startswith("torch.nn.modules.") else ""


def _is_sequence(module: Any) -> bool:
    parents = [parent for parent in type(module).__mro__ if "forward" in vars(parent)]
    return bool(parents) and (parents[0].__name__, parents[0].__module__) == (
        "Sequential",
        "torch.nn.modules.container",
    )


def _layers_of(module: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each with its place, as in 2.0. A module that is listed twice comes twice."""
    if _is_sequence(module) and not _has_hooks(module):
        for name, child in module._modules.items():
            yield from _layers_of(child, f"{path}.{name}".lstrip("."))
    else:
        yield path, module


def _has_hooks(module: Any) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def _add_layer(stack: StackBuilder, module: Any) -> None:
    from encogpy.nn.doors.torch_formula import Formula

    name = _torch_name(module)
    if _has_hooks(module):
        raise NotAStack("has a hook, which may change its outputs. Remove that first")
    if name == "Linear":
        if module.weight.is_meta or module.weight.is_complex():
            raise NotAStack("has no real weights")
        arrays = (part.detach().cpu().double().numpy() for part in (module.weight, module.bias) if part is not None)
        stack.add_linear(*arrays)
    elif name in _ACTIVATIONS:
        stack.add_activation(_ACTIVATIONS[name](module))
    elif type(module) is Formula:
        stack.add_activation(module.activation)
    else:
        advice = f". {_ADVICE[name]}" if name in _ADVICE else ""
        raise NotAStack(f"is neither PyTorch's own Linear nor an activation that encogpy knows{advice}")


def from_torch(sequential: Any) -> FlatNetwork:
    """Return a network with a copy of the weights of a `torch.nn.Sequential`.

    Parameters
    ----------
    sequential : torch.nn.Sequential or torch.nn.Linear
        `Linear` layers and PyTorch's activations, on any device. A `Linear` with no bias gets biases of 0.

    Returns
    -------
    FlatNetwork
        It predicts what the module does, to rounding.

    Raises
    ------
    OptionError
        If it has any other layer. The message names it.
    """
    if not (_is_sequence(sequential) or _torch_name(sequential) == "Linear"):
        raise OptionError(
            f"Expected a torch.nn.Sequential, not a {type(sequential).__name__}. A `forward` of your own cannot be "
            "read, so list its layers in one."
        )
    stack = StackBuilder()
    for place, module in _layers_of(sequential, ""):
        try:
            _add_layer(stack, module)
        except NotAStack as reason:
            raise OptionError(f"The layer {type(module).__name__}{place and f' at {place}'} {reason}.") from None
    if stack.width is None:
        raise OptionError("This Sequential has no Linear layer.")
    return stack.network()


def to_torch(net: FlatNetwork, dtype: Any) -> Any:
    """See `FlatNetwork.to_torch`."""
    ((_, topology, (weights,)),) = stacks_of(net)
    extras = [feature for feature in topology.features if feature != Feature.OTHER_BIAS]
    if topology.encoder or net.encoding or extras:
        extra = (
            f"the encoder {type(topology.encoder).__name__}" if topology.encoder else next(iter(extras), "an encoding")
        )
        raise OptionError(f"A Sequential has only dense layers, and this network has {extra}. Save it as ONNX.")
    if importlib.util.find_spec("torch") is None:
        raise OptionError("to_torch needs PyTorch. Run `pip install torch`.")
    import torch

    from encogpy.nn.doors.torch_formula import Formula

    modules = []
    for layer in topology.layers:
        # Drawing first weights would move the user's random numbers on.
        modules.append(linear := torch.nn.utils.skip_init(torch.nn.Linear, layer.inputs, layer.outputs, dtype=dtype))
        for parameter, values in zip((linear.weight, linear.bias), topology.affine(layer, weights), strict=True):
            parameter.detach().copy_(torch.tensor(values))
        activation = layer.activation
        assert not isinstance(activation, PerNeuron)
        if needs_row(activation):
            modules.append(torch.nn.Softmax(dim=-1))
        elif activation.name in _MODULES:
            modules.append(getattr(torch.nn, _MODULES[activation.name])(*activation.parameters))
        elif activation.name != "linear":
            modules.append(Formula(activation))
    return torch.nn.Sequential(*modules)
