"""`TableModel.report`: which rows it speaks of, and its sections in order."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from encogpy.errors import EncogWarning, OptionError
from encogpy.nn.bundle import current_provenance
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.predictor import chosen_threshold
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Integers
from encogpy.support.paths import PathLike
from encogpy.tables.columns.column import IGNORED, TEXT
from encogpy.tables.decoding import without_missing_targets
from encogpy.tables.encoding import Encoding, encoding_of
from encogpy.tables.in_memory import as_table
from encogpy.tables.table import Table
from encogpy.tabular.insight import questions
from encogpy.tabular.insight.importance import importance
from encogpy.tabular.insight.scores import Predictions
from encogpy.tabular.remembered import rows_remembered_by, sample_of
from encogpy.tabular.reporting import checks, drivers
from encogpy.tabular.reporting.page import Section, require_reportable, write_page
from encogpy.tabular.reporting.wording import MOST_TARGETS, headlines_for, in_a_list, percent, quoted, score_grids
from encogpy.tabular.splits import FOLDS

_MOST_SEGMENTED, _MOST_EFFECTS = 4, 6
# Importance and effects predict each row many times.
_PROBED_ROWS = 1000
# The row that is explained has a prediction at this quantile.
_HIGH = 0.95


class _Evidence(NamedTuple):
    """Predictions beside their truth. Those at the places `sampled` are of the rows of `sample`."""

    predictions: Predictions
    sample: Table
    sampled: Integers


def write_table_report(model: Model, path: PathLike, table: Any, device: str | Device) -> None:
    """See `TableModel.report`."""
    require_reportable(path)
    encoding, provenance = encoding_of(model), current_provenance(model)
    if not (encoding and encoding.matches_by_name):
        raise OptionError("A report is for a model that `fit` has made.")
    scores = stored = provenance.scores if provenance else None
    remembered, evidence = rows_remembered_by(model), None
    if table is not None:
        evidence = _evidence_in(model, encoding, table, device)
        parts = np.arange(len(evidence.predictions.truth)) % FOLDS
        scores = evidence.predictions.summary("", parts, encoding, chosen_threshold(model))
    elif scores is None:
        raise OptionError(
            "This model has no scores for its present weights. Give the report a table of rows to test on."
        )
    elif remembered:
        evidence = _Evidence(remembered.predictions, encoding.apply_schema(remembered.held_out), remembered.sampled)

    sections = [_introduction(model, encoding, scores, stored), _scores_section(encoding, scores)]
    if evidence:
        # Reading the rows has warned already.
        with warnings.catch_warnings(action="ignore", category=EncogWarning):
            sections += _sections_of_rows(model, encoding, evidence, device)
    else:
        sections.append(Section("What this report lacks", [_WITHOUT_ROWS]))
    title = f"Predicting {in_a_list(encoding.targets, MOST_TARGETS)}"
    write_page(path, title, list(headlines_for(scores, encoding.targets)), sections)


_WITHOUT_ROWS = (
    "A saved model keeps none of its rows. With a table to test on, or straight after the fit, the report also has the "
    "lift by decile, the calibration, errors by segment, what matters most, the main effects, and one row explained."
)


def _evidence_in(model: Model, encoding: Encoding, table: Any, device: str | Device) -> _Evidence:
    rows = encoding.apply_schema(as_table(questions.read_rows(model, table), encoding.schema.names), with_targets=True)
    predictions = questions.predictions_for(model, encoding.dataset(rows), device)
    sampled = sample_of(len(predictions.truth))
    return _Evidence(predictions, without_missing_targets(rows, encoding.target_columns)[0].take(sampled), sampled)


def _how_checked(scores: Mapping[str, Any]) -> str:
    return (
        f"It was checked on {scores['rows']:,} rows, each predicted by networks that had never seen it "
        f"({scores['split']}). Expect such results for new rows that are like these."
    )


def _introduction(
    model: Model, encoding: Encoding, scores: Mapping[str, Any], stored: Mapping[str, Any] | None
) -> Section:
    """`stored` are the scores of the fit, and `scores` those that the report shows."""
    targets = in_a_list(encoding.targets)
    if encoding.class_column:
        targets = f"whether {targets} is {in_a_list(encoding.class_column.categories, 6, 'or')}"
    elif encoding.is_multilabel:
        targets = f"the chance of each of {targets}"
    count = len(members_of(model))
    made_of = f"the average of {count:,} small neural networks" if count > 1 else "a neural network"
    what = f"The model predicts {targets}, from {in_a_list(encoding.inputs)}. It is {made_of}."
    if unused := [column.name for column in encoding.all_columns if column.kind == IGNORED and column.name]:
        what += f" It does not read {in_a_list(unused, 6)}."
    paragraphs, cautions = [what], []
    if scores is stored:
        paragraphs.append(_how_checked(scores))
        if reason := scores.get("split_reason"):
            paragraphs.append(f"The rows were held out in that way because {reason}.")
    else:
        paragraphs.append(f"The figures below are for the {scores['rows']:,} rows that were given to this report.")
        cautions.append("If the model has learned from any of these rows, the figures flatter it.")
        if stored:
            paragraphs.append(
                " ".join(["When it was made:", *headlines_for(stored, encoding.targets), _how_checked(stored)])
            )
    for name, how in (stored or {}).get("leaks", {}).items():
        cautions.append(
            f"{quoted(name)} alone gives the answer away: {how}. Unless it is known in advance, these results "
            "will not hold."
        )
    if scores["rows"] < 100:
        cautions.append("So few rows give only rough figures.")
    return Section("What was predicted, and how it was checked", paragraphs, cautions=cautions)


def _scores_section(encoding: Encoding, scores: Mapping[str, Any]) -> Section:
    guess = "the usual shares of the answers" if "accuracy" in scores else "the average"
    text = f"The baseline knows nothing of a row, and always guesses {guess}. Only a gain over that counts."
    if "threshold" in scores:
        text += (
            f" A row is flagged when its chance of {quoted(scores['positive'])} reaches "
            f"{percent(scores['threshold'])}, the cut-off that best balances misses and false alarms."
        )
    return Section("How good it is", [text], list(score_grids(scores, encoding.targets)))


def _sections_of_rows(model: Model, encoding: Encoding, evidence: _Evidence, device: str | Device) -> list[Section]:
    predictions, sample, sampled = evidence
    outcomes = checks.outcomes_of(predictions, encoding.targets[0])
    sections = [checks.lift_section(outcomes), checks.calibration_section(predictions, outcomes)]
    if len(sample) < 2:
        return sections
    probed = sample.take(np.sort(np.random.default_rng(0).permutation(len(sample))[:_PROBED_ROWS]))
    data = encoding.dataset(probed)
    found = importance(model, data, questions.loss_of(model), device, "auto")
    columns = [encoding.input_columns[encoding.inputs.index(name)] for name in found.names]
    segmented = [column for column in columns if column.kind != TEXT][:_MOST_SEGMENTED]
    # Of several classes the commonest is followed, and of several targets the first.
    output = int(np.argmax(encoding.target_columns[0].proportions or [1]))
    output = output if encoding.positive_index is None else encoding.positive_index
    row = sample.take(np.argsort(predictions.outputs[sampled, output], kind="stable")[[int(_HIGH * (len(sample) - 1))]])
    return [
        *sections,
        *(
            checks.segment_section(outcome, sample, segmented)
            for outcome in checks.outcomes_of(predictions.of(sampled), encoding.targets[0])[:1]
        ),
        drivers.importance_section(found),
        drivers.effects_section(model, data.x, probed, columns[:_MOST_EFFECTS], output, device),
        drivers.row_section(model, encoding.encode_inputs(row), row, output, device),
    ]
