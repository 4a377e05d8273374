"""A set of options as a command's flags, and the flags' values as options again."""

import argparse
import re
from collections.abc import Callable, Collection
from typing import Any

from encogpy.errors import OptionError
from encogpy.support.options.declaring import REQUIRED, Option, OptionSet, options_of
from encogpy.support.options.kinds import Switch
from encogpy.support.spelling import Flags

_FLAGS = Flags()


def add_flags(
    parser: argparse._ActionsContainer,
    options: type[OptionSet],
    *,
    only: Collection[str] | None = None,
    with_defaults: bool = False,
) -> None:
    """Add a flag for each option. One that is not given is None, or `with_defaults` the option's default."""
    for option in options_of(options).values():
        if not option.has_flag or (only is not None and option.keyword not in only):
            continue
        kind = option.kind
        default = ([] if kind.repeats else option.default) if with_defaults else None
        common: dict[str, Any] = {"dest": option.keyword, "default": default, "help": _help_of(option)}
        if isinstance(kind, Switch):
            flag = _FLAGS.setting(option.keyword, not option.default)
            parser.add_argument(flag, action="store_const", const=not option.default, **common)
        else:
            parser.add_argument(
                _FLAGS.name(option.keyword),
                action="append" if kind.repeats else "store",
                type=_for_argparse(kind.parse),
                choices=kind.choices and list(kind.choices),
                metavar=kind.metavar,
                **common,
            )


def add_flag_group(
    parser: argparse.ArgumentParser, heading: str, options: type[OptionSet], *, with_defaults: bool = False
) -> argparse._ArgumentGroup:
    """Add the flags under a heading, with the set's docstring for its description."""
    group = parser.add_argument_group(heading, _with_flags(options.__doc__ or ""))
    add_flags(group, options, with_defaults=with_defaults)
    return group


def given_flags(namespace: argparse.Namespace, *sets: type[OptionSet]) -> dict[str, Any]:
    """The keywords for those options of the sets whose flags have a value. They are not checked yet."""
    return {
        keyword: option.kind.join(value) if option.kind.repeats else value
        for options in sets
        for keyword, option in options_of(options).items()
        if option.has_flag and (value := getattr(namespace, keyword, None)) is not None
    }


def _with_flags(text: str) -> str:
    """A text of help, with flags for its `keywords`."""
    return re.sub(r"`(\w+)`", lambda match: _FLAGS.name(match[1]), text)


def _help_of(option: Option) -> str:
    text = _with_flags(option.help).replace("%", "%%")
    text = (text if text[1].isupper() else text[0].lower() + text[1:]).removesuffix(".")
    if isinstance(option.kind, Switch):
        return f"do not {text}" if option.default else text
    return text if option.default in (None, (), REQUIRED) else f"{text} (default: {option.default})"


def _for_argparse(parse: Callable[[str], object]) -> Callable[[str], object]:
    """argparse shows the message of its own kind of error alone."""

    def parse_flag(text: str) -> object:
        try:
            return parse(text)
        except OptionError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_flag
