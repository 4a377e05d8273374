"""A public call whose parameters are a set of options: for type checkers, for `inspect.signature` and for `help`."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable
from functools import wraps
from types import NoneType, UnionType
from typing import Any, Concatenate, ParamSpec, TypeVar, Union, cast, get_args, get_origin

from numpy.typing import ArrayLike

from encogpy.support.options.declaring import REQUIRED, Option, Options, OptionSet, options_of

Keywords = ParamSpec("Keywords")
Result = TypeVar("Result")
Instance = TypeVar("Instance")
Documented = TypeVar("Documented")

_DOCSTRING_WIDTH = 100
_FIRST_SECTION = re.compile(r"^\w[\w ]*\n-{3,}$|\Z", re.MULTILINE)


def takes(
    options: Callable[Keywords, Options],
) -> Callable[[Callable[[Options], Result]], Callable[Keywords, Result]]:
    """Let callers give a function the options one by one. It receives them checked, as one set."""

    def decorate(function: Callable[[Options], Result]) -> Callable[Keywords, Result]:
        return describes(options_of(cast(Any, options)).values())(_gathering(function, cast(Any, options), leading=0))

    return decorate


def init_takes(
    options: Callable[Keywords, Options],
) -> Callable[[Callable[[Instance, Options], None]], Callable[Concatenate[Instance, Keywords], None]]:
    """As `takes`, for a class's `__init__`. The class itself needs `describes`."""
    return lambda method: _gathering(method, cast(Any, options), leading=1)


def passes_on(
    options: Callable[Keywords, Options],
) -> Callable[[Callable[..., Result]], Callable[Concatenate[Any, Keywords], Result]]:
    """For a method whose `**options` override stored ones, and so have no defaults: only the set's keywords pass."""
    known = options_of(cast(Any, options))

    def decorate(method: Callable[..., Result]) -> Callable[..., Result]:
        @wraps(method)
        def check_keywords(*arguments: Any, **keywords: Any) -> Result:
            if unknown := sorted(keywords.keys() - known.keys()):
                raise TypeError(f"{method.__qualname__}() got an unexpected keyword argument {unknown[0]!r}")
            return method(*arguments, **keywords)

        return check_keywords

    return decorate


def describes(options: Iterable[Option]) -> Callable[[Documented], Documented]:
    """Put a section `Parameters` before the other sections of a docstring."""

    def decorate(documented: Documented) -> Documented:
        text = inspect.cleandoc(documented.__doc__ or "")
        start = cast(re.Match[str], _FIRST_SECTION.search(text)).start()
        section = "\n".join(["Parameters", "----------", *map(_described, options)])
        documented.__doc__ = f"{text[:start].rstrip()}\n\n{section}\n\n{text[start:]}".rstrip()
        return documented

    return decorate


def _described(option: Option) -> str:
    default = "" if option.default is REQUIRED else f", default {option.default!r}"
    text = textwrap.fill(option.help, _DOCSTRING_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 4)
    return f"{option.keyword} : {_type_text(option.annotation)}{default}\n{text}"


def _type_text(annotation: Any) -> str:
    """An annotation without the paths of modules, and the same under every version of Python and NumPy."""
    origin = get_origin(annotation)
    parts = get_args(annotation)
    if annotation == ArrayLike | None:
        return "array_like or None"
    if origin in (Union, UnionType):
        return " or ".join(map(_type_text, parts))
    if origin:
        return "callable" if origin is Callable else f"{origin.__name__}[{', '.join(map(_type_text, parts))}]"
    return "None" if annotation is NoneType else str(annotation.__name__)


def _gathering(function: Callable[..., Any], options: type[OptionSet], *, leading: int) -> Callable[..., Any]:
    """The function with the set's signature after its `leading` parameters."""
    declared = options_of(options)
    inner = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=declared[name].annotation)
        for name, parameter in inspect.signature(options).parameters.items()
    ]
    signature = inner.replace(parameters=[*list(inner.parameters.values())[:leading], *parameters])

    @wraps(function)
    def gather(*arguments: Any, **keywords: Any) -> Any:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:  # The set's own error would name a class that the caller has never seen.
            raise TypeError(f"{function.__qualname__}() {error}") from None
        return function(*arguments[:leading], options(*arguments[leading:], **keywords))

    gather.__signature__ = signature  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    gather.__annotations__["return"] = inner.return_annotation
    return gather
