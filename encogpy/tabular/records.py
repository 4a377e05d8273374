"""Keywords of `fit` and of a trainer as JSON has them, for checkpoints and for a model's provenance."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from encogpy.methods.catalog import as_method
from encogpy.methods.rules import Method
from encogpy.methods.schedules import Cosine
from encogpy.nn.activations import FORMULAS, TRACED, Activation, TracedActivation, traced_activation
from encogpy.nn.losses.catalog import as_loss
from encogpy.nn.losses.loss import Loss
from encogpy.support.options.declaring import Options, options_of
from encogpy.tabular.settings import FitSettings
from encogpy.trace.stored import describe


def recorded(value: Any) -> Any:
    """The value as JSON can hold it. A method, a loss or an activation becomes a dict with its name."""
    if isinstance(value, FitSettings):
        return recorded(value.keywords() | {"monotonic": dict(value.monotonic)})
    if isinstance(value, Method | Loss):
        return {"name": value.name, **recorded(asdict(value))}
    if isinstance(value, TracedActivation):
        arrays = describe(value.graph).items()
        return {"name": TRACED, **{name: (a.astype(str) if name == "operations" else a).tolist() for name, a in arrays}}
    if isinstance(value, Activation):
        return {"name": value.name, **dict(zip(FORMULAS[value.name].defaults, value.parameters, strict=True))}
    if isinstance(value, Mapping):
        return {name: recorded(entry) for name, entry in value.items()}
    if isinstance(value, tuple | list):
        return [recorded(entry) for entry in value]
    return value.item() if isinstance(value, np.generic) else value


def keywords_in(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record, with its method, loss and activations as objects again."""
    keywords = dict(record)
    if method := dict(record.get("method") or {}):
        if method.get("schedule"):
            method["schedule"] = Cosine(**method["schedule"])
        keywords["method"] = replace(as_method(method.pop("name")), **method)
    if isinstance(record.get("loss"), dict):
        loss = dict(record["loss"])
        name = loss.pop("name")
        keywords["loss"] = as_loss(name, Activation("linear"), **loss) if loss else name
    if "activation" in record:
        keywords["activation"] = _activation_in(record["activation"])
    return keywords


def _activation_in(stored: Any) -> Any:
    if isinstance(stored, list):
        return [_activation_in(layer) for layer in stored]
    if isinstance(stored, dict) and stored.get("name") == TRACED:
        return traced_activation(stored | {"operations": np.char.encode(np.array(stored.get("operations"), str))})
    return Activation(**stored) if isinstance(stored, dict) else stored


def options_in(record: Mapping[str, Any], options: type[Options]) -> Options:
    """One set of options from a record, which may lack some of them and hold others."""
    return options(**keywords_in({keyword: record[keyword] for keyword in options_of(options) if keyword in record}))
