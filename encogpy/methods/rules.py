"""Elementwise update rules. Each is the reference implementation of a function in cl/update/rules.cl.

A rule is settings and a pure step. It knows nothing of the network, and its state is named arrays in
weight order, so a run can be saved on one device and resumed on another.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import ClassVar, TypeAlias

import numpy as np

from encogpy.errors import OptionError
from encogpy.methods.schedules import Cosine
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.attributes import frozen
from encogpy.support.checks import one_of, real_number

RuleState: TypeAlias = dict[str, Floats]

MAX_RULE_PARAMETERS = 8
RPROP_VARIANTS = ("irprop+", "irprop-", "rprop+", "rprop-")
_RATE_ADVICE = "To change the rate of a running trainer, set trainer.learning_rate."


@frozen()
class Method:
    """A way to train. Its fields are the user's settings, and its methods are for the optimisers."""

    # The same for all variants. For a rule, it names the function in cl/update/rules.cl.
    family: ClassVar[str]

    @property
    def name(self) -> str:
        """The name that selects this as `method`."""
        return self.family

    def initial_arrays(self) -> Mapping[str, float]:
        """The name and first value of each state array that has a number for every weight."""
        return {}

    def initial_scalars(self) -> Mapping[str, float]:
        """The same for the state that has one number for the network."""
        return {}

    def _check(self, name: str, **bounds: float) -> None:
        """Make a setting a float, or refuse it."""
        object.__setattr__(self, name, real_number(name, getattr(self, name), **bounds))


@frozen()
class Rule(Method, ABC):
    """A method that moves each weight by its own gradient and state. `initial_arrays` is in the kernel's order."""

    @abstractmethod
    def kernel_parameters(self) -> tuple[float, ...]:
        """The numbers that the kernel reads."""

    @abstractmethod
    def step(self, gradient: Floats, state: RuleState, count: Integers, loss_rose: Flags) -> Floats:
        """Return the change of the weights in step number `count`, from 1, and replace the state's arrays."""


@frozen(_RATE_ADVICE, kw_only=True, repr=False)
class RateRule(Rule, ABC):
    """A rule whose first parameter is a learning rate, which a `schedule` may change at every step.

    Each step also takes rate · `weight_decay` · weight away, biases excluded, as in Loshchilov and Hutter (2019).
    """

    # Whether a block of parameters learns at its own multiple of the rate.
    uses_block_rates: ClassVar[bool] = False

    learning_rate: float
    weight_decay: float = 0.0
    schedule: Cosine | None = None

    def __post_init__(self) -> None:
        self._check("learning_rate", at_least=0)
        self._check("weight_decay", at_least=0)
        if not isinstance(self.schedule, Cosine | None):
            raise OptionError(f"schedule must be a schedule such as Cosine(iterations), not {self.schedule!r}.")

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self).items() if name not in ("weight_decay", "schedule")}
        shown |= {name: value for name in ("weight_decay", "schedule") if (value := getattr(self, name))}
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


@frozen()
class Rprop(Rule):
    """Resilient propagation: each weight has its own step, and only the gradient's sign is used.

    The step grows by 1.2 while the sign holds, and halves when it flips. It suits training on all rows at once.
    Riedmiller and Braun (1993); Igel and Hüsken (2000).

    Parameters
    ----------
    variant : str, default "irprop+"
        What happens on a flip: "rprop-" moves on, "irprop-" pauses, "rprop+" takes its last move back, and "irprop+"
        takes it back only if the loss rose.
    initial_step : float, default 0.01
        Each weight's first step.
    max_step : float, default 50.0
        The largest step. The smallest is 1e-6.

    Raises
    ------
    OptionError
        If a setting is out of range.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> net, data = eg.FlatNetwork([1, 8, 1], seed=0), eg.Dataset(x, x**2)
    >>> trainer = eg.Trainer(net, data, method=eg.Rprop(max_step=1.0), device="numpy")
    >>> trainer.fit(50).loss < 0.01
    True
    """

    family = "rprop"
    _GROWTH: ClassVar = 1.2
    _SHRINKAGE: ClassVar = 0.5
    MIN_STEP: ClassVar = 1e-6

    variant: str = "irprop+"
    initial_step: float = 0.01
    max_step: float = 50.0

    def __post_init__(self) -> None:
        one_of("RPROP variant", self.variant, RPROP_VARIANTS)
        self._check("initial_step", above=0)
        self._check("max_step", at_least=self.initial_step)

    @property
    def name(self) -> str:
        return self.variant

    def initial_arrays(self) -> Mapping[str, float]:
        return {"step": self.initial_step, "sign": 0.0}

    def kernel_parameters(self) -> tuple[float, ...]:
        pauses, always_undoes = self.variant != "rprop-", self.variant == "rprop+"
        undoes = self.variant.endswith("+")
        return (self._GROWTH, self._SHRINKAGE, self.MIN_STEP, self.max_step, pauses, undoes, always_undoes)

    def step(self, gradient: Floats, state: RuleState, count: Integers, loss_rose: Flags) -> Floats:
        growth, shrinkage, min_step, max_step, pauses, undoes, always_undoes = self.kernel_parameters()
        last_step = state["step"]
        last_sign = state["sign"]
        sign = np.sign(gradient)
        flipped = sign * last_sign < 0
        step = np.where(sign * last_sign > 0, np.minimum(last_step * growth, max_step), last_step)
        step = np.where(flipped, np.maximum(last_step * shrinkage, min_step), step)
        if pauses:
            sign = np.where(flipped, 0.0, sign)
        state.update(step=step, sign=sign)
        undo = flipped & (bool(always_undoes) | (bool(undoes) & loss_rose))
        return np.where(undo, last_sign * last_step, -sign * step)


@frozen(_RATE_ADVICE, repr=False)
class Backprop(RateRule):
    """Gradient descent with momentum: change = momentum · last change - learning_rate · gradient.

    Rumelhart, Hinton and Williams (1986).

    Parameters
    ----------
    learning_rate : float, default 0.01
        The factor on the gradient.
    momentum : float, default 0.9
        The factor on the last change, below 1.
    weight_decay : float, default 0.0
        Each step also takes rate · weight_decay · weight away, biases excluded. Loshchilov and Hutter (2019).
    schedule : Cosine, optional
        How the rate changes over the run.

    Raises
    ------
    OptionError
        If a setting is out of range.
    """

    family = "backprop"

    learning_rate: float = 0.01
    momentum: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("momentum", at_least=0, below=1)

    def initial_arrays(self) -> Mapping[str, float]:
        return {"change": 0.0}

    def kernel_parameters(self) -> tuple[float, ...]:
        return (self.learning_rate, self.momentum)

    def step(self, gradient: Floats, state: RuleState, count: Integers, loss_rose: Flags) -> Floats:
        state["change"] = self.momentum * state["change"] - self.learning_rate * gradient
        return state["change"]


@frozen(_RATE_ADVICE, repr=False)
class Adam(RateRule):
    """Adam: change = -learning_rate · m / (√v + epsilon). Kingma and Ba (2015), algorithm 1.

    m and v are running means of the gradient and of its square, corrected for their start at 0. With
    `weight_decay`, this is AdamW.

    Parameters
    ----------
    learning_rate : float, default 0.001
        About the most that a weight moves in a step.
    beta1 : float, default 0.9
        How much of m each step keeps, below 1.
    beta2 : float, default 0.999
        How much of v each step keeps, below 1.
    epsilon : float, default 1e-8
        Keeps the divisor above 0.
    weight_decay : float, default 0.0
        Each step also takes rate · weight_decay · weight away, biases excluded. Loshchilov and Hutter (2019).
    schedule : Cosine, optional
        How the rate changes over the run.

    Raises
    ------
    OptionError
        If a setting is out of range.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> net, data = eg.FlatNetwork([1, 8, 1], seed=0), eg.Dataset(x, x**2)
    >>> trainer = eg.Trainer(net, data, method=eg.Adam(0.05), batch_size=10, seed=0, device="numpy")
    >>> trainer.fit(50).loss < 0.01
    True
    """

    family = "adam"
    uses_block_rates = True

    learning_rate: float = 0.001
    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("beta1", at_least=0, below=1)
        self._check("beta2", at_least=0, below=1)
        self._check("epsilon", above=0)

    def initial_arrays(self) -> Mapping[str, float]:
        return {"mean": 0.0, "mean_square": 0.0}

    def kernel_parameters(self) -> tuple[float, ...]:
        # In float32, 1 - 0.999 is wrong in the fifth digit, so the kernel gets it ready made.
        logarithms = (math.log(beta) if beta else -math.inf for beta in (self.beta1, self.beta2))
        return (self.learning_rate, 1 - self.beta1, 1 - self.beta2, self.epsilon, *logarithms)

    def step(self, gradient: Floats, state: RuleState, count: Integers, loss_rose: Flags) -> Floats:
        state["mean"] = self.beta1 * state["mean"] + (1 - self.beta1) * gradient
        state["mean_square"] = self.beta2 * state["mean_square"] + (1 - self.beta2) * gradient**2
        mean = state["mean"] / (1 - self.beta1**count)
        mean_square = state["mean_square"] / (1 - self.beta2**count)
        change: Floats = -self.learning_rate * mean / (np.sqrt(mean_square) + self.epsilon)
        return np.where(np.isfinite(mean_square), change, np.nan)


@frozen(_RATE_ADVICE, repr=False)
class Manhattan(RateRule):
    """The Manhattan rule: every weight moves by the same amount, against the sign of its gradient.

    Parameters
    ----------
    learning_rate : float, default 0.001
        That amount.
    weight_decay : float, default 0.0
        Each step also takes rate · weight_decay · weight away, biases excluded. Loshchilov and Hutter (2019).
    schedule : Cosine, optional
        How the rate changes over the run.

    Raises
    ------
    OptionError
        If a setting is out of range.
    """

    family = "manhattan"

    learning_rate: float = 0.001

    def kernel_parameters(self) -> tuple[float, ...]:
        return (self.learning_rate,)

    def step(self, gradient: Floats, state: RuleState, count: Integers, loss_rose: Flags) -> Floats:
        return -self.learning_rate * np.sign(gradient)


@frozen(_RATE_ADVICE, repr=False)
class Quickprop(RateRule):
    """Quickprop: each weight jumps to the bottom of the parabola through its last two gradients.

    A step of gradient descent is added, unless the gradient has turned against the last change. Fahlman (1988); his
    weight decay is the trainer's `l2`.

    Parameters
    ----------
    learning_rate : float, default 0.1
        The factor on the gradient in that step.
    max_growth : float, default 1.75
        A jump is at most this many times the last change.
    weight_decay : float, default 0.0
        Each step also takes rate · weight_decay · weight away, biases excluded. Loshchilov and Hutter (2019).
    schedule : Cosine, optional
        How the rate changes over the run.

    Raises
    ------
    OptionError
        If a setting is out of range.
    """

    family = "quickprop"

    learning_rate: float = 0.1
    max_growth: float = 1.75

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("max_growth", above=0)

    def initial_arrays(self) -> Mapping[str, float]:
        return {"change": 0.0, "gradient": 0.0}

    def kernel_parameters(self) -> tuple[float, ...]:
        return (self.learning_rate, self.max_growth, self.max_growth / (1 + self.max_growth))

    def step(self, gradient: Floats, state: RuleState, count: Integers, loss_rose: Flags) -> Floats:
        learning_rate, max_growth, threshold = self.kernel_parameters()
        last_change, last_gradient = state["change"], state["gradient"]
        heading = np.sign(last_change)
        too_far = heading * gradient <= heading * threshold * last_gradient
        growth = np.where(too_far, max_growth, gradient / (last_gradient - gradient))
        change = growth * last_change - np.where(heading * gradient > 0, 0.0, learning_rate * gradient)
        state.update(change=change, gradient=gradient)
        return change
