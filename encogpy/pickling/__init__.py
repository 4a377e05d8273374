"""Pickles that name one function of ours, `restore`, so that every class is free to move and to change.

Users' pickles hold the path of that function and the names in `forms.FORMS`. Those must stay as they are.
"""

import copyreg
import inspect
from functools import partial
from typing import Any

from encogpy.errors import ModelFileError
from encogpy.pickling.forms import FORMS, Fields
from encogpy.support.subclasses import is_ours

# For each class that has been pickled: the class that its form builds, and the attributes that it sets.
_BUILT: dict[type, tuple[type, frozenset[str]]] = {}


def restore(name: str, fields: Fields, subclass: type | None = None) -> Any:
    """Make the object that a pickle holds. Only pickle calls this.

    Parameters
    ----------
    name : str
        That of the object's form.
    fields : dict
        The form's contents: HDF5 bytes, arrays, plain values and other objects.
    subclass : type, optional
        The user's class, if the object was of one. Its `__init__` is not called.

    Returns
    -------
    object
        What was pickled, less the user's attributes, which pickle sets next.

    Raises
    ------
    ModelFileError
        If the pickle is damaged, or of a later release.
    """
    if name not in FORMS:
        raise ModelFileError(f"Cannot read the pickle: it holds a {name!r}, which this release lacks. Upgrade encogpy.")
    build = FORMS[name].build
    try:
        built = build(**fields)
    except TypeError:
        if unknown := _unknown_fields(build, fields):
            raise ModelFileError(
                f"Cannot read the pickle: its {name} has {unknown[0]!r}, which this release lacks. Upgrade encogpy."
            ) from None
        raise
    if subclass is None or type(built) is subclass:
        return built
    instance: object = object.__new__(subclass)
    vars(instance).update(vars(built))
    return instance


def register_forms() -> None:
    """Tell pickle of each class's form."""
    for name, form in FORMS.items():
        copyreg.pickle(form.kind, partial(_reduce, name))


def _unknown_fields(build: Any, fields: Fields) -> list[str]:
    """The fields that a form's `build` does not take."""
    parameters = inspect.signature(build).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return [] if takes_any else sorted(fields.keys() - parameters.keys())


def _reduce(name: str, instance: object) -> tuple[Any, ...]:
    """The call of `restore`, and the attributes that the form does not cover."""
    kind = type(instance)
    fields = FORMS[name].fields_of(instance)
    arguments = (name, fields) if is_ours(kind) else (name, fields, kind)
    return restore, arguments, _further_attributes(instance, name, fields) or None


def _further_attributes(instance: object, name: str, fields: Fields) -> dict[str, Any]:
    """What the user has added. An object that is built from the fields shows which attributes are ours."""
    form = FORMS[name]
    attributes = getattr(instance, "__dict__", {})
    if form.covers:
        return {key: value for key, value in attributes.items() if not form.covers(instance, key)}
    if type(instance) not in _BUILT:
        built = form.build(**fields)
        _BUILT[type(instance)] = type(built), frozenset(getattr(built, "__dict__", ()))
    built_kind, ours = _BUILT[type(instance)]
    # What the class has too is a default that a field overrides, or a cached property.
    return {key: value for key, value in attributes.items() if key not in ours and not hasattr(built_kind, key)}
