"""A model of `fit` and new rows: make it anew by the same settings, or train it further without ruining it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from encogpy.errors import ModelFileError, OptionError
from encogpy.methods.rules import Rprop, Rule
from encogpy.nn.bundle import parts_of, provenance_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of
from encogpy.support.checks import whole_number
from encogpy.support.options.declaring import options_of
from encogpy.support.ranks import ALONE, Ranks
from encogpy.tables.columns.column import IGNORED, TEXT
from encogpy.tables.contents import holds_dates
from encogpy.tables.encoding import Encoding, encoding_of
from encogpy.tables.read.options import TableOptions
from encogpy.tables.table import Table
from encogpy.tabular.arguments import FitArguments
from encogpy.tabular.fitting import fit_table, read_any
from encogpy.tabular.learning.table_recipes import STRONG_PENALTY
from encogpy.tabular.records import keywords_in
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import FOLDS

_TRAINING = ("method", "loss", "batch_size", "l1", "l2", "dropout", "patience")
_DAMAGED = "The settings that this model has stored are damaged. Use fit."


def is_fitted(model: Model) -> bool:
    """Whether it has the encoding of a table, which only `fit` makes."""
    encoding = encoding_of(model)
    return encoding is not None and encoding.matches_by_name


def _known_keywords(record: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """A model may come from a stranger, so nothing that names a file or a device is taken from it."""
    try:
        return keywords_in({name: record[name] for name in names if name in record})
    except (KeyError, TypeError, ValueError) as error:
        raise ModelFileError(_DAMAGED) from error


def _stored_keywords(model: Model, encoding: Encoding) -> dict[str, Any]:
    if (provenance := provenance_of(model)) and provenance.settings:
        return _known_keywords(provenance.settings, (*options_of(FitSettings), "as_written"))
    # With none stored, they are what the model shows.
    shape = {"hidden": model.sizes[1:-1], "activation": model.activations[:-1], "ensemble": len(members_of(model))}
    effort = "good" if members_of(model)[0].embedding else "quick"
    if encoding.has_log_link:
        shape |= {"loss": "tweedie", "exposure": encoding.exposure and encoding.exposure.name}
    return shape | {"effort": effort, "weight": encoding.weight_column or None}


def _roles(encoding: Encoding, table: Table, keywords: dict[str, Any]) -> dict[str, list[str]]:
    """Columns that the model did not use stay out, and so do new ones."""
    kept = {table.find(column.name) for column in (*encoding.input_columns, *encoding.target_columns)}
    if keywords.get("exposure"):
        kept.add(table.find(keywords["exposure"]))
    if keywords.get("split") == "time" and not keywords.get("time"):
        # An unused column of dates still orders the rows.
        unused = (
            column.name
            for column in encoding.all_columns
            if column.kind == IGNORED and column.name not in keywords.get("ignore", ())
        )
        kept |= {index for name in unused for index in table.matches(name) if holds_dates(table, index)}
    return {
        "ignore": [name for index, name in enumerate(table.names) if name and index not in kept],
        "categorical": [column.name for column in encoding.input_columns if column.categories],
        "text": [column.name for column in encoding.input_columns if column.kind == TEXT],
        "numeric": list(encoding.numeric_inputs),
    }


def stored_request(model: Model) -> dict[str, Any]:
    """The keywords of `fit` that made a model. The default effort is left out, so that it can give way as in `fit`."""
    if not (is_fitted(model) and (encoding := encoding_of(model))):
        raise OptionError("Only a model from `fit` has settings and column roles to make another by. Use fit.")
    keywords = _stored_keywords(model, encoding) | {"gaps": encoding.missing_texts}
    if keywords.get("effort") == FitSettings().effort:
        del keywords["effort"]
    return keywords


def refit(model: Model, table: Any, **options: Any) -> Model:
    """Fit a table by the model's settings and column roles, which `options` override."""
    keywords = stored_request(model) | options
    encoding = encoding_of(model)
    assert encoding is not None
    reading = TableOptions(**{name: keywords[name] for name in options_of(TableOptions) if name in keywords})
    rows = read_any(table, "the table", reading, (), encoding.schema)
    # Numbers are read as the model has learned that they are written.
    rows = replace(encoding.apply_schema(rows, with_targets=True), known_labels={})
    task = "classification" if encoding.class_column else "multilabel" if encoding.is_multilabel else "regression"
    roles = _roles(encoding, rows, keywords) | {"target": encoding.targets, "task": task, "positive": encoding.positive}
    keywords |= roles | options
    return fit_table(FitArguments(rows, **keywords))


def further_options(model: Model, rows: int) -> tuple[list[dict[str, Any]], int]:
    """For each part of the model, the keywords of a trainer that goes on as `fit` trained it. Then the patience."""
    provenance = provenance_of(model)
    parts = len(parts_of(model))
    if not (provenance and provenance.training):
        patience = FitSettings(effort="quick").completed(0).patience or 1
        return [{"l2": STRONG_PENALTY / max(rows, 1)} for _ in range(parts)], patience
    records = provenance.training.get("parts", [provenance.training] * parts)
    if not (isinstance(records, list) and len(records) == parts):
        raise ModelFileError(_DAMAGED)
    part_options = [_known_keywords(record, _TRAINING) for record in records]
    part_options = [{name: value for name, value in found.items() if value is not None} for found in part_options]
    patiences = [found.pop("patience", provenance.training.get("patience", 1)) for found in part_options]
    return part_options, max(whole_number("The stored patience", patience, at_least=1) for patience in patiences)


def suited_to_method(options: dict[str, Any]) -> dict[str, Any]:
    """A trainer's stored keywords, less those that their method, which the user may have changed, cannot take."""
    unsuited: tuple[str, ...] = ()
    if isinstance(options["method"], Rprop):
        unsuited = ("batch_size", "dropout")
    elif not isinstance(options["method"], Rule):
        unsuited = ("batch_size", "dropout", "l1")
    return {name: value for name, value in options.items() if name not in unsuited}


def with_a_fifth_held_out(data: Dataset, ranks: Ranks = ALONE) -> tuple[Dataset, Dataset | None]:
    """The same rows at every call, however ranks share them. Of very few rows, none is held out."""
    counts = ranks.gathered(len(data))
    if sum(counts) < 2 * FOLDS or min(counts) < FOLDS:
        return data, None
    first = sum(counts[: ranks.rank])
    held_out = np.random.default_rng(0).permutation(sum(counts))[first : first + len(data)] % FOLDS == 0
    return data.take(~held_out), data.take(held_out)
