"""The estimators' parameters: what each is to `fit`, and how messages name it."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from encogpy.errors import OptionError
from encogpy.methods.catalog import as_method
from encogpy.methods.rules import Adam, Method, RateRule
from encogpy.nn.activations import Activation
from encogpy.runtime.devices import Device
from encogpy.support.checks import real_number
from encogpy.support.options.calling import describes
from encogpy.support.options.declaring import Option, OptionSet, options_of
from encogpy.support.options.kinds import Kind
from encogpy.support.spelling import Keywords, spelt_as
from encogpy.tabular.arguments import FitArguments
from encogpy.tabular.default_effort import settle_settings
from encogpy.tabular.learning.commentary import say_nothing
from encogpy.tabular.settings import FitSettings
from encogpy.training.options import Placement

Estimator = TypeVar("Estimator", bound="Parameters")

_OUR_NAMES: dict[object, str] = {"identity": "linear", "logistic": "sigmoid", "sgd": "backprop"}
_FIT_OPTIONS = options_of(FitArguments)


def from_fit(keyword: str, *, default: object = MISSING, help: str = "") -> Any:
    """The field of a parameter that stands for an option of `fit`, and by default shares its default and its help."""
    declared = _FIT_OPTIONS[keyword]
    metadata = {"keyword": keyword, "help": help or declared.help}
    return field(default=declared.default if default is MISSING else default, metadata=metadata)


def parameter(default: object, help: str) -> Any:
    """The field of a parameter that `fit` lacks, or means otherwise."""
    return field(default=default, metadata={"help": help})


def published(estimator: type[Estimator]) -> type[Estimator]:
    """Describe the parameters in the docstring, and let pickles name the class by its public path."""
    estimator.__module__ = "encogpy.sklearn"
    parameters = [
        Option(declared.name, declared.type, declared.default, Kind(), declared.metadata["help"], has_flag=False)
        for declared in fields(estimator)
    ]
    return describes(parameters)(estimator)


class _ParameterNames(Keywords):
    """Messages name an option by the estimator's parameter, and say so if only `encogpy.fit` has it."""

    def mention(self, keyword: str) -> str:
        return super().mention(keyword) + self._whose(keyword)

    def setting(self, keyword: str, value: object) -> str:
        return super().setting(keyword, value) + self._whose(keyword)

    def _whose(self, keyword: str) -> str:
        return " (of encogpy.fit)" if keyword in _FIT_OPTIONS and keyword not in self.renamed else ""


def _in_our_words(choice: Any) -> Any:
    """scikit-learn has other names for a few activations and solvers."""
    return _OUR_NAMES.get(choice, choice) if isinstance(choice, str) else choice


# As a dataclass, each estimator has all its parameters in its own signature, which is where scikit-learn looks.
@dataclass(eq=False, repr=False)
class Parameters(BaseEstimator):  # type: ignore[misc]
    """The parameters that both estimators have, and the settings of `fit` that they come to."""

    hidden_layer_sizes: int | Iterable[int] | None = from_fit(
        "hidden", help="The sizes of the hidden layers. Plain networks have 64 and 32."
    )
    activation: str | Activation | None = from_fit("activation")
    _: KW_ONLY
    solver: str | Method = from_fit("method", default="auto", help="adam, sgd or any training method of encogpy.")
    alpha: float | None = parameter(None, "The L2 penalty, on scikit-learn's scale. The default is chosen for you.")
    batch_size: int | str = from_fit("batch_size", default="auto")
    learning_rate_init: float | None = parameter(None, "The solver's learning rate. A rate alone picks adam.")
    max_iter: int | None = from_fit("iterations")
    n_iter_no_change: int | None = from_fit("patience")
    shuffle: bool = from_fit("shuffle")
    random_state: int | np.random.RandomState | None = from_fit("seed", default=None)
    verbose: bool = parameter(default=False, help="Show a bar on standard error.")
    warm_start: bool = parameter(
        default=False,
        help="Let `fit` go on from the last model, with its scaling, and stop early by a fifth of the rows.",
    )
    effort: str | None = from_fit("effort")
    ensemble: int | None = from_fit("ensemble")
    monotonic: Mapping[str, int] | None = from_fit("monotonic")
    device: str | Device = from_fit("device")
    precision: str = from_fit("precision")
    engine: str = from_fit("engine")

    @property
    def _parameter_names(self) -> dict[str, str]:
        """The parameter that stands for each keyword of `fit`."""
        return {
            declared.metadata["keyword"]: declared.name for declared in fields(self) if "keyword" in declared.metadata
        }

    def _naming_parameters(self) -> AbstractContextManager[None]:
        return spelt_as(_ParameterNames(self._parameter_names))

    def _keywords_for(self, options: type[OptionSet]) -> dict[str, Any]:
        """The parameters that stand for these options, by their keywords."""
        known = options_of(options)
        return {keyword: getattr(self, name) for keyword, name in self._parameter_names.items() if keyword in known}

    def _method(self) -> Method | None:
        method = None if self.solver == "auto" else as_method(_in_our_words(self.solver))
        if self.learning_rate_init is None:
            return method
        if not isinstance(method := method or Adam(), RateRule):
            raise OptionError(f"The solver {method.name} has no learning rate. Leave learning_rate_init out.")
        return replace(method, learning_rate=self.learning_rate_init)

    def _settings(self, task: str) -> FitSettings:
        translated: dict[str, Any] = {
            "method": self._method(),
            "activation": _in_our_words(self.activation),
            "batch_size": None if self.batch_size == "auto" else self.batch_size,
            "seed": int(check_random_state(self.random_state).randint(2**31 - 1)),
        }
        request = self._keywords_for(FitArguments) | translated | {"task": task}
        return settle_settings(request, partial(print, file=sys.stderr) if self.verbose else say_nothing)

    @property
    def _placement(self) -> Placement:
        return Placement(**self._keywords_for(Placement))

    @property
    def _alpha(self) -> float | None:
        return None if self.alpha is None else real_number("alpha", self.alpha, at_least=0)
