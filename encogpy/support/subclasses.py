"""Refusals of users' subclasses whose code would be ignored, because kernels and files know only our own classes."""

from collections.abc import Collection
from dataclasses import fields, is_dataclass

from encogpy.errors import OptionError

# Other names with two underscores only make, show or compare an object.
_COMPUTING_DUNDERS = ("__call__", "__getitem__", "__getattr__", "__getattribute__")


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("encogpy.")


def require_preset(value: object, what: str, advice: str) -> None:
    """Refuse a subclass that does more than choose the settings of its parent, such as a loss or a method."""
    if not is_ours(kind := type(value)):
        _refuse(kind, what, [name for name in added_names(kind) if not _is_harmless(kind, name)], advice)


def require_no_override(value: object, what: str, names: Collection[str], advice: str) -> None:
    """Refuse a subclass that defines any of these names. It may add whatever else it likes."""
    if not is_ours(kind := type(value)):
        _refuse(kind, what, [name for name in added_names(kind) if name in names], advice)


def _parent_of(kind: type) -> type:
    return next(filter(is_ours, kind.__mro__))


def added_names(kind: type) -> list[str]:
    """The attributes and dataclass fields that the user's classes define, mixins included."""
    parents = _parent_of(kind).__mro__
    classes = [added for added in kind.__mro__ if added not in parents]
    return [name for added in classes for name in (*vars(added), *sorted(_fields_of(added) - _fields_of(parents[0])))]


def _fields_of(kind: type) -> set[str]:
    return {field.name for field in fields(kind)} if is_dataclass(kind) else set()


def _is_harmless(kind: type, name: str) -> bool:
    if name.startswith("__"):
        return name not in _COMPUTING_DUNDERS
    if is_dataclass(kind) and name in _fields_of(_parent_of(kind)):
        # Without @dataclass on the subclass, its default never reaches __init__.
        return any(field.name == name and field.default is getattr(kind, name) for field in fields(kind))
    return name == "_abc_impl"


def _refuse(kind: type, what: str, ignored: list[str], advice: str) -> None:
    if ignored:
        raise OptionError(
            f"The {what} {kind.__name__} is a subclass of {_parent_of(kind).__name__} that defines "
            f"{', '.join(dict.fromkeys(ignored))}. Kernels and files know only encogpy's own classes, and would "
            f"ignore that. {advice}"
        )
