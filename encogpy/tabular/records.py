"""Keywords of `fit` and of a trainer as JSON has them, for checkpoints and for a model's provenance."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from encogpy.methods.catalog import as_method
from encogpy.methods.rules import Method
from encogpy.methods.schedules import Cosine
from encogpy.nn.activations import FORMULAS, Activation
from encogpy.nn.losses import Loss, as_loss
from encogpy.tabular.settings import FitSettings


def recorded(value: Any) -> Any:
    if isinstance(value, FitSettings):
        return recorded(vars(value) | {"monotonic": dict(value.monotonic)})
    if isinstance(value, Method | Loss):
        return {"name": value.name, **recorded(asdict(value))}
    if isinstance(value, Activation):
        return {"name": value.name, **dict(zip(FORMULAS[value.name].defaults, value.parameters, strict=True))}
    if isinstance(value, Mapping):
        return {name: recorded(own) for name, own in value.items()}
    if isinstance(value, tuple | list):
        return [recorded(own) for own in value]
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
        keywords["activation"] = _activation(record["activation"])
    return keywords


def _activation(stored: Any) -> Any:
    if isinstance(stored, list):
        return [_activation(own) for own in stored]
    return Activation(**stored) if isinstance(stored, dict) else stored


def settings_in(record: Mapping[str, Any]) -> FitSettings:
    return FitSettings.of(
        **keywords_in({own.name: record[own.name] for own in fields(FitSettings) if own.name in record})
    )
