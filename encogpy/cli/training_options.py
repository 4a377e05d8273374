"""The flags for the settings of a method or a loss, such as its learning rate, which `fit` and `train` share."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any

from encogpy.cli.arguments import Options
from encogpy.errors import OptionError
from encogpy.methods.catalog import METHODS, as_method
from encogpy.methods.rules import Method
from encogpy.nn.losses.deviances import Tweedie
from encogpy.support.spelling import option

_NUMERIC_SETTINGS = ("learning_rate", "weight_decay", "momentum", "initial_step", "max_step", "max_growth", "damping")
_SETTINGS = (*_NUMERIC_SETTINGS, "bayesian", "geodesic")


def add_method_settings(group: argparse._ArgumentGroup) -> None:
    for setting in _NUMERIC_SETTINGS:
        users = ", ".join(name for name, make in METHODS.items() if hasattr(make(), setting))
        group.add_argument(f"--{setting.replace('_', '-')}", type=float, metavar="X", help=f"for {users}")
    group.add_argument("--bayesian", action="store_const", const=True, help="for lm: set the L2 penalty from the data")
    group.add_argument("--geodesic", action="store_const", const=True, help="for lm: bend the steps, for exact data")
    group.add_argument("--power", type=float, metavar="P", help="for the loss tweedie: from 1 to 2 (default: 1.5)")


def given(options: Options, names: Iterable[str]) -> dict[str, Any]:
    """The values of those of these flags that were given."""
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def chosen_tweedie(options: Options) -> Tweedie | None:
    """The loss that --power asks for, if it is given."""
    if options.power is not None and options.loss not in (None, Tweedie.name):
        raise OptionError(f"--power is for --loss tweedie, not --loss {options.loss}.")
    return None if options.power is None else Tweedie(options.power)


def chosen_method(options: Options, stored: Method | None, defaults: Sequence[str] = ("irprop+",)) -> Method | None:
    """The method with the settings that the flags give it, or None if neither they nor a checkpoint speak of one.

    Settings with no method go to the first of the `defaults` that has them all.
    """
    settings = given(options, _SETTINGS)
    if not (stored or settings or options.method):
        return None
    default = next((name for name in defaults if all(hasattr(as_method(name), key) for key in settings)), defaults[0])
    method = stored if stored and options.method in (None, stored.name) else as_method(options.method or default)
    if foreign := sorted(settings.keys() - {field.name for field in fields(method)}):
        raise OptionError(f"{option(foreign[0])} does not apply to {method.name}. Choose a --method that has it.")
    return replace(method, **settings)
