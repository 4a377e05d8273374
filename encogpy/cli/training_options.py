"""The options of the trainer, which `fit` and `train` share."""

import argparse
from dataclasses import fields, replace
from typing import Any

from encogpy.cli.arguments import Options, Parser
from encogpy.errors import OptionError
from encogpy.methods.catalog import METHODS, as_method
from encogpy.methods.options import PRECISIONS
from encogpy.methods.rules import Method
from encogpy.nn.losses import LOSS_NAMES

_NUMERIC_SETTINGS = ("learning_rate", "weight_decay", "momentum", "initial_step", "max_step", "max_growth", "damping")
_SETTINGS = (*_NUMERIC_SETTINGS, "bayesian")
PLACEMENT = ("device", "engine", "memory_limit")
PLAIN_OPTIONS = ("precision", "batch_size", "shuffle", "seed", "l1", "l2")


def add_training_options(parser: Parser, description: str, seeds: str) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("training", description)
    group.add_argument("--method", choices=list(METHODS), help="default: irprop+")
    for setting in _NUMERIC_SETTINGS:
        users = ", ".join(name for name, make in METHODS.items() if hasattr(make(), setting))
        group.add_argument(f"--{setting.replace('_', '-')}", type=float, metavar="X", help=f"for {users}")
    group.add_argument("--bayesian", action="store_const", const=True, help="for lm: set the L2 penalty from the data")
    group.add_argument("--loss", choices=LOSS_NAMES, help="default: cross_entropy for softmax, else mse")
    group.add_argument("--precision", choices=PRECISIONS, help="default: float32")
    group.add_argument("--batch-size", type=int, metavar="ROWS", help="default: all rows")
    group.add_argument("--no-shuffle", dest="shuffle", action="store_const", const=False, help="keep the row order")
    group.add_argument("--seed", type=int, metavar="N", help=f"for {seeds}")
    group.add_argument("--l1", type=float, metavar="X", help="the penalty on abs(weight)")
    group.add_argument("--l2", type=float, metavar="X", help="the penalty on half of weight squared")
    return group


def given(options: Options, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def chosen_method(options: Options, stored: Method | None, default: str = "irprop+") -> Method | None:
    """None means that neither the options nor a checkpoint say anything about it."""
    settings = given(options, _SETTINGS)
    if not (stored or settings or options.method):
        return None
    method = stored if stored and options.method in (None, stored.name) else as_method(options.method or default)
    if foreign := sorted(settings.keys() - {field.name for field in fields(method)}):
        raise OptionError(
            f"--{foreign[0].replace('_', '-')} does not apply to {method.name}. Choose a --method that has it."
        )
    return replace(method, **settings)
