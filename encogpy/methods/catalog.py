"""Every training method by name, and the settings of those that step along the whole gradient at once."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, replace
from functools import partial

from encogpy.errors import OptionError
from encogpy.methods.rules import RPROP_VARIANTS, Adam, Backprop, Manhattan, Method, Quickprop, RateRule, Rprop, Rule
from encogpy.support.attributes import frozen
from encogpy.support.checks import one_of
from encogpy.support.subclasses import require_preset

# In radians, for each weight into a sine.
_LARGEST_FIRST_TURN, _LARGEST_TURN = 0.05, 0.15


@frozen()
class ScaledConjugateGradient(Method):
    """Scaled conjugate gradient: conjugate directions, with a step from the curvature along each.

    It takes two gradients an iteration on all rows, has nothing to tune, and never raises the loss. Møller (1993).
    """

    family = "scg"

    def initial_arrays(self) -> Mapping[str, float]:
        return {"gradient": 0.0, "direction": 0.0}

    def initial_scalars(self) -> Mapping[str, float]:
        return {"damping": 1e-6, "curvature": 0.0, "succeeded": 1.0}


@frozen()
class LevenbergMarquardt(Method):
    """Levenberg-Marquardt: solve (JᵀJ + damping·I)·change = -Jᵀr, and damp more until the loss falls.

    It suits small networks that must fit very closely. Hagan and Menhaj (1994).

    Parameters
    ----------
    damping : float, default 0.1
        The first value. It is divided by 10 after a success and multiplied by 10 after a failure. After 50 iterations
        that factor is 2.
    bayesian : bool, default False
        Let each iteration also set the L2 penalty that the data makes most probable. MacKay (1992); Foresee and Hagan
        (1997).
    geodesic : bool, default False
        Bend each step along the valley of the loss, which fits exact data more closely in the same time. It needs mse
        and plain layers. A loss on derivatives always has it. Transtrum and Sethna (2012).

    Raises
    ------
    OptionError
        If a setting is out of range.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> net, data = eg.FlatNetwork([1, 8, 1], seed=0), eg.Dataset(x, x**2)
    >>> trainer = eg.Trainer(net, data, method=eg.LevenbergMarquardt(), device="numpy")
    >>> trainer.fit(50).loss < 0.01
    True
    """

    family = "lm"

    _: KW_ONLY
    damping: float = 0.1
    bayesian: bool = False
    geodesic: bool = False

    def __post_init__(self) -> None:
        self._check("damping", above=0)
        for name in ("bayesian", "geodesic"):
            if (value := getattr(self, name)) not in (False, True):
                raise OptionError(f"{name} must be True or False, not {value!r}.")
            object.__setattr__(self, name, bool(value))

    def initial_scalars(self) -> Mapping[str, float]:
        return {"damping": self.damping, **({"l2": 0.0} if self.bayesian else {})}


METHODS: Mapping[str, Callable[..., Method]] = {
    **{variant: partial(Rprop, variant) for variant in RPROP_VARIANTS},
    **{
        kind.family: kind
        for kind in (Backprop, Adam, Manhattan, Quickprop, ScaledConjugateGradient, LevenbergMarquardt)
    },
}


def as_methods(method: str | Method | Iterable[str | Method]) -> Method | tuple[Method, ...]:
    """One for all members, or a rule of one kind for each."""
    if isinstance(method, str) or not isinstance(method, Iterable):
        return as_method(method)
    listed = tuple(map(as_method, method))
    if len(set(listed)) > 1 and (len({member.name for member in listed}) > 1 or not isinstance(listed[0], Rule)):
        raise OptionError("Members may differ in the settings of one elementwise rule, such as Adam, but no further.")
    return listed


def suited_to_sines(method: Method | tuple[Method, ...], frequency: float) -> Method | tuple[Method, ...]:
    """RPROP's first step moves every weight at once, and a sine multiplies that by its frequency."""
    if isinstance(method, Rprop) and method.initial_step * frequency > _LARGEST_FIRST_TURN:
        return replace(method, initial_step=_LARGEST_FIRST_TURN / frequency)
    return method


def rate_for_sines(learning_rate: float, frequency: float) -> float:
    """Adam moves every weight by about its rate in each step, which a sine multiplies likewise."""
    return min(learning_rate, _LARGEST_TURN / frequency) if frequency else learning_rate


def as_method(method: str | Method) -> Method:
    """The method of this name with its default settings, or the object itself if kernels can run it."""
    if not isinstance(method, Method):
        return METHODS[one_of("method", method, METHODS)]()
    require_preset(method, "method", "For a step of your own, move net.weights by the gradient of trainer.evaluate().")
    if isinstance(method, RateRule) and method.schedule is not None:
        require_preset(method.schedule, "schedule", "For a schedule of your own, set trainer.learning_rate in a loop.")
    return method
