"""The arguments of `encogpy fit` in release 0.3.0, which its checkpoints stored in place of keywords."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any, NoReturn

from encogpy.support.faults import Unreadable

_METHOD_SETTINGS = ("learning_rate", "momentum", "initial_step", "max_step", "max_growth", "damping")
# A checkpoint chooses no file and no device for the run that goes on with it.
_NOT_KEPT = ("output", "validation", "plot", "device", "engine", "memory_limit", "checkpoint_every")
_KEYWORDS_BY_TYPE: dict[Callable[[str], Any], tuple[str, ...]] = {
    str: (
        *("task", "weight", "split", "group", "time", "activation", "method", "loss", "precision"),
        *("separator", "decimal", "encoding", "sheet", *_NOT_KEPT),
    ),
    int: ("ensemble", "restarts", "iterations", "patience", "batch_size", "seed", "skip_rows"),
    float: ("target_loss", "l1", "l2", *_METHOD_SETTINGS),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Unreadable("its options for `encogpy fit` are damaged")


def keywords_of(arguments: Sequence[str]) -> dict[str, Any]:
    """Return the record that a checkpoint of today has for these arguments.

    Raises
    ------
    Unreadable
        If that release would not have taken them.
    """
    given = vars(_parser().parse_args(arguments))
    record = {name: value for name, value in given.items() if name not in (*_NOT_KEPT, "table", "quiet", "no_cache")}
    settings = {name: record.pop(name) for name in (*_METHOD_SETTINGS, "bayesian") if name in record}
    if settings or "method" in record:
        record["method"] = {"name": record.get("method", "irprop+"), **settings}
    if PurePath(given.get("output", "")).suffix.lower() in (".eg", ".net"):  # Those formats hold one network.
        record.setdefault("ensemble", 1)
    return record | {"validation": "validation" in given}


def _parser() -> _Parser:
    """What is not given is left out of its result."""
    parser = _Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    parser.add_argument("table")
    parser.add_argument("-o", dest="output")
    parser.add_argument("-q", dest="quiet", action="store_true")
    parser.add_argument("--hidden", type=_parse_sizes)
    for kind, keywords in _KEYWORDS_BY_TYPE.items():
        for keyword in keywords:
            parser.add_argument("--" + keyword.replace("_", "-"), type=kind)
    for flag in ("--target", "--ignore", "--categorical", "--numeric"):
        parser.add_argument(flag, action="append")
    for flag in ("--balanced", "--bayesian", "--json", "--quiet", "--no-cache"):
        parser.add_argument(flag, action="store_true")
    for keyword in ("shuffle", "header"):
        parser.add_argument(f"--no-{keyword}", dest=keyword, action="store_false")
    return parser


def _parse_sizes(text: str) -> list[int]:
    return [] if text in ("", "0", "none") else [int(size) for size in text.split(",")]
