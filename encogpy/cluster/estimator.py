"""scikit-learn's conventions for an estimator, without needing it."""

import importlib.util
import inspect
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from encogpy.errors import OptionError
from encogpy.support.attributes import Guarded
from encogpy.support.checks import one_of, whole_number
from encogpy.support.portable import Portable


class Estimator(Guarded, Portable):
    """The parameters of a subclass are the arguments of its constructor, stored under their names."""

    _kind: ClassVar[str | None] = None

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}

    def _is_settable(self, name: str) -> bool:
        """Results end in an underscore."""
        return name.endswith("_") or super()._is_settable(name) or name in self._defaults()

    def _advice_on(self, name: str) -> str:
        return f"Its parameters are {', '.join(self._defaults())}."

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool
            Ignored, since no parameter is an estimator.

        Returns
        -------
        dict
            Each argument of the constructor, by name.
        """
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **parameters: Any) -> Self:
        """Change parameters. Their values are checked by the next `fit`.

        Parameters
        ----------
        **parameters
            Arguments of the constructor.

        Returns
        -------
        Self
            This model.

        Raises
        ------
        OptionError
            If there is no parameter of such a name.
        """
        for name, value in parameters.items():
            setattr(self, one_of("parameter", name, self._defaults()), value)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        given = (
            f"{name}={value!r}" for name, value in self.get_params().items() if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(given)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags(self._kind, TargetTags(required=False), TransformerTags(preserves_dtype=[]))

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_iter_"):
            raise _not_fitted_error()(f"This {type(self).__name__} is not fitted yet. Call fit first.")


@cache
def _not_fitted_error() -> type[OptionError]:
    """Where scikit-learn is installed, the error is also the one that it expects."""
    if importlib.util.find_spec("sklearn") is None:
        return OptionError
    from sklearn.exceptions import NotFittedError

    def reduced(error: Exception) -> tuple[Any, ...]:
        return OptionError, error.args

    return type("NotFittedError", (OptionError, NotFittedError), {"__reduce__": reduced})


def seed_of(random_state: Any) -> int:
    """One number, so that a fit which starts again on another device draws the same."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes((random_state or np.random.default_rng()).bytes(8))
    return whole_number("random_state", random_state, at_least=0)
