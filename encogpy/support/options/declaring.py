"""Sets of options: frozen dataclasses whose fields each carry a default, a kind of value and a text of help.

    @option_set
    class Brewing(OptionSet):
        cups: int = declare(1, WholeNumber(at_least=1), "How many cups to make.")

Sets are joined by inheritance. calling.py turns one into a function's keywords, and cli/flags.py into flags.
"""

from dataclasses import MISSING, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, dataclass_transform, get_args, get_origin

from encogpy.support.options.kinds import Kind

Given = TypeVar("Given")
Checked = TypeVar("Checked")
Options = TypeVar("Options", bound="OptionSet")

REQUIRED: Any = MISSING


class Converted(Generic[Given, Checked]):
    """The annotation of an option that is given in one of several forms, and read in the one that its check makes."""

    # Type checkers take the constructor's type from __set__, and the attribute's from __get__.
    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> Checked: ...
        def __set__(self, instance: object, value: Given) -> None: ...


class Option(NamedTuple):
    """All that is declared about one option. `annotation` is the type that a caller may give."""

    keyword: str
    annotation: object
    default: Any
    kind: Kind
    help: str
    has_flag: bool


def declare(default: Any, kind: Kind, help: str, *, has_flag: bool = True) -> Any:
    """The field of an option. With a default of None, the value None means "not given" and is not checked.

    `help` serves the docstring and the flag. Put other options' keywords in backticks: a flag's help shows their flags.
    """
    return field(default=default, metadata={"kind": kind, "help": help, "has_flag": has_flag})


def required(kind: Kind, help: str, *, has_flag: bool = False) -> Any:
    """The field of an argument that has no default."""
    return declare(REQUIRED, kind, help, has_flag=has_flag)


def declare_as_in(options: type["OptionSet"], keyword: str) -> Any:
    """The field of an option that means here just what it means in another set."""
    option = options_of(options)[keyword]
    return declare(option.default, option.kind, option.help, has_flag=option.has_flag)


# Type checkers are not told that sets are frozen: mypy would then lose the checked type of an inherited `Converted`.
@dataclass_transform(kw_only_default=True)
def option_set(options: type[Options]) -> type[Options]:
    """Make a subclass of `OptionSet` a frozen dataclass, whose options are given by keyword."""
    return dataclass(frozen=True, kw_only=True)(options)


@dataclass_transform(field_specifiers=(required,))
def positional_set(options: type[Options]) -> type[Options]:
    """As `option_set`, but those that this class itself declares may be given by position too."""
    return dataclass(frozen=True)(options)


@option_set
class OptionSet:
    """Checks each option as it is made. A subclass extends `__post_init__` with the rules between its options."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            kind = declared.metadata.get("kind")
            if kind and not (value is None and declared.default is None and not kind.repeats):
                object.__setattr__(self, declared.name, kind.check(declared.name, value))

    def keywords(self) -> dict[str, Any]:
        """The options by name, to pass on with `**`."""
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def part(self, options: type[Options]) -> Options:
        """One of the sets that this one inherits from, alone."""
        return options(**{declared.name: getattr(self, declared.name) for declared in fields(options)})


def options_of(options: type[OptionSet]) -> dict[str, Option]:
    """A set's options by keyword, inherited ones included, and the positional ones first."""
    return {
        declared.name: Option(declared.name, _given_type(declared.type), declared.default, **declared.metadata)
        for declared in sorted(fields(options), key=lambda declared: bool(declared.kw_only))
        if declared.metadata
    }


def _given_type(annotation: object) -> object:
    return get_args(annotation)[0] if get_origin(annotation) is Converted else annotation
