"""The `encoding` and `scaling` groups of a model file. docs/file-format.md describes the layout."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from encogpy.formats.hdf5.io import (
    PACKED_TEXTS,
    get_array,
    get_attribute,
    get_finite,
    get_group,
    get_texts,
    put_array,
    put_texts,
    text,
)
from encogpy.support.checks import one_of
from encogpy.support.faults import Unreadable
from encogpy.tables.cells import is_plain_number
from encogpy.tables.columns.column import CATEGORY, NUMBER, Column, require_sound
from encogpy.tables.columns.forms import Stored
from encogpy.tables.columns.kinds import KINDS, kind_named
from encogpy.tables.columns.number import YesNoColumn
from encogpy.tables.encoding import LABEL_TYPES, Encoding
from encogpy.tables.exposure import Exposure
from encogpy.tables.scaling import Scaling

_Item = TypeVar("_Item")

_RICH_COLUMNS = "rich_columns"
_LOGARITHMS = "logarithms"
_LABEL_RULES = "label_rules"
_MEAN_FACTORS = "mean_factors"
_HAD_MISSING = "had_missing"
_OF_TARGETS = _LOG_LINK, _NEVER_NEGATIVE, _EXPOSURE = "log_link", "never_negative", "exposure"
_KINDS_FEATURES = (*(kind.file_feature for kind in KINDS if kind.file_feature), YesNoColumn.file_feature)
FEATURES = (
    _RICH_COLUMNS,
    _LOGARITHMS,
    _LABEL_RULES,
    _MEAN_FACTORS,
    _HAD_MISSING,
    *_OF_TARGETS,
    PACKED_TEXTS,
    *_KINDS_FEATURES,
)
_NOTATION = ("names", "decimals", "units")
_SIDES = ("inputs", "outputs")
# The bits of the array `label_rules`.
_CASE_MATTERS, _IS_TICK_BOX = 1, 2


def write_encoding(group: Any, encoding: Encoding) -> list[str]:
    """Write an encoding into an empty group, and return the further features that a reader needs."""
    group.attrs["label_type"] = text(encoding.label_type)
    features = put_texts(group, "weight", [encoding.weight_column])
    features += _write_columns(group.create_group("columns"), encoding.all_columns)
    features += _write_columns(group.create_group("targets"), encoding.target_columns)
    if encoding.ranges:
        put_array(group, "ranges", np.array(encoding.ranges))
    if encoding.notations:
        for name, texts in zip(_NOTATION, zip(*encoding.notations, strict=True), strict=True):
            features += put_texts(group.require_group("notation"), name, texts)
    if encoding.missing_texts is not None:
        features += put_texts(group, "gaps", ["", *encoding.missing_texts])
    if encoding.chosen_positive is not None:
        group.attrs["positive"] = encoding.chosen_positive
    if encoding.mean_factors:
        put_array(group, _MEAN_FACTORS, np.array(encoding.mean_factors))
        features.append(_MEAN_FACTORS)
    if encoding.had_missing:
        features += [_HAD_MISSING, *put_texts(group, _HAD_MISSING, encoding.had_missing)]
    if encoding.never_negative:
        put_array(group, _NEVER_NEGATIVE, np.array(encoding.never_negative, np.int64))
        features.append(_NEVER_NEGATIVE)
    if encoding.exposure:
        features += [_EXPOSURE, *put_texts(group, _EXPOSURE, [encoding.exposure.name])]
        put_array(group, "mean_exposure", np.array([encoding.exposure.mean]))
    return sorted(set(features))


def read_encoding(group: Any) -> Encoding:
    """Read what `write_encoding` wrote.

    Raises
    ------
    Unreadable
        If the group is damaged, or contradicts itself.
    OptionError
        If it names a kind of column, or another choice, that this release does not know.
    """
    columns, targets = (_read_columns(get_group(group, name)) for name in ("columns", "targets"))
    kinds = [target.kind for target in targets]
    if (set(kinds) != {NUMBER} and kinds != [CATEGORY]) or len({isinstance(t, YesNoColumn) for t in targets}) > 1:
        raise Unreadable("its targets are neither numbers nor one column of classes")
    label_type = one_of("label type", get_attribute(group, "label_type", "S"), LABEL_TYPES)
    if label_type == "number" and not all(is_plain_number(label) for label in targets[0].categories):
        raise Unreadable("its labels are said to be numbers, and are not")
    positive = get_attribute(group, "positive", "iu") if "positive" in group.attrs else None
    if positive not in (None, 0, 1):
        raise Unreadable("its positive class is neither of two")
    numeric_count = sum(column.kind == NUMBER for column in columns)
    ranges = get_finite(group, "ranges", (numeric_count, 2)).tolist() if "ranges" in group else []
    return Encoding(
        columns,
        targets,
        label_type=label_type,
        weight_column=get_texts(group, "weight", 1)[0],
        ranges=tuple(map(tuple, ranges)),
        notations=_read_notations(get_group(group, "notation")) if "notation" in group else (),
        missing_texts=tuple(get_texts(group, "gaps", None)[1:]) if "gaps" in group else None,
        chosen_positive=positive,
        mean_factors=_read_mean_factors(group, targets) if _MEAN_FACTORS in group else (),
        never_negative=_read_never_negative(group, targets) if _NEVER_NEGATIVE in group else (),
        exposure=_read_exposure(group, targets) if _EXPOSURE in group else None,
        had_missing=tuple(get_texts(group, _HAD_MISSING, None)) if _HAD_MISSING in group else (),
    )


def write_scaling(group: Any, scaling: Scaling) -> None:
    """Write the scaling of a network from FANN into an empty group."""
    for name, lists in zip(_SIDES, scaling.sides, strict=True):
        put_array(group, name, lists)


def read_scaling(group: Any) -> Scaling:
    """Read what `write_scaling` wrote."""
    return Scaling.of(*(get_finite(group, name, (4, None)) for name in _SIDES))


def _write_columns(group: Any, columns: Sequence[Column]) -> list[str]:
    """Write an array for each field of the columns' stored forms, and return the features that a reader needs."""
    forms = [column.stored() for column in columns]
    features = [column.file_feature for column in columns if column.file_feature]
    features += put_texts(group, "names", [form.name for form in forms])
    put_array(group, "kinds", text([form.kind for form in forms]))
    put_array(group, "centers", np.array([form.center for form in forms], np.float64))
    put_array(group, "scales", np.array([form.scale for form in forms], np.float64))
    put_array(group, "category_counts", np.array([len(form.categories) for form in forms], np.int64))
    features += put_texts(group, "categories", [category for form in forms for category in form.categories])
    put_array(group, "shares", np.array([share for form in forms for share in form.shares], np.float64))
    if any(form.log_mean for form in forms):
        put_array(group, "log_means", np.array([form.log_mean for form in forms], np.float64))
        features.append(_LOGARITHMS)
    if any(form.keeps_gaps or form.date_order or form.numbers for form in forms):
        put_array(group, "keeps_gaps", np.array([form.keeps_gaps for form in forms], np.uint8))
        put_array(group, "date_orders", text([form.date_order for form in forms]))
        put_array(group, "number_counts", np.array([len(form.numbers) for form in forms]))
        put_array(group, "numbers", np.concatenate([form.numbers for form in forms], dtype=np.float64))
        features.append(_RICH_COLUMNS)
    if any(rules := [_CASE_MATTERS * form.case_matters + _IS_TICK_BOX * form.is_tick_box for form in forms]):
        put_array(group, _LABEL_RULES, np.array(rules, np.uint8))
        features.append(_LABEL_RULES)
    if any(links := [form.has_log_link for form in forms]):
        put_array(group, _LOG_LINK, np.array(links, np.uint8))
        features.append(_LOG_LINK)
    return features


def _read_columns(group: Any) -> tuple[Column, ...]:
    """Gather each column's stored form from the arrays, and let its kind read that."""
    names = get_texts(group, "names", None)
    shape = (len(names),)
    counts = get_array(group, "category_counts", "iu", shape).tolist()
    fields: dict[str, list[Any]] = {
        "name": names,
        "kind": get_texts(group, "kinds", len(names)),
        "center": get_finite(group, "centers", shape).tolist(),
        "scale": get_finite(group, "scales", shape).tolist(),
        "categories": _split_by(counts, get_texts(group, "categories", sum(counts))),
        "shares": _split_by(counts, get_finite(group, "shares", (sum(counts),)).tolist()),
    }
    if "log_means" in group:
        fields["log_mean"] = get_finite(group, "log_means", shape).tolist()
    if "keeps_gaps" in group:
        counts = get_array(group, "number_counts", "iu", shape).tolist()
        fields["keeps_gaps"] = (get_array(group, "keeps_gaps", "iu", shape) != 0).tolist()
        fields["date_order"] = get_texts(group, "date_orders", len(names))
        fields["numbers"] = _split_by(counts, get_finite(group, "numbers", (sum(counts),)).tolist())
    if _LABEL_RULES in group:
        rules = get_array(group, _LABEL_RULES, "iu", shape)
        fields["case_matters"] = (rules & _CASE_MATTERS != 0).tolist()
        fields["is_tick_box"] = (rules & _IS_TICK_BOX != 0).tolist()
    if _LOG_LINK in group:
        fields["has_log_link"] = (get_array(group, _LOG_LINK, "iu", shape) != 0).tolist()

    columns = []
    for index in range(len(names)):
        form = Stored(**{name: values[index] for name, values in fields.items()})
        require_sound(form, form.scale > 0 and len(set(form.categories)) == len(form.categories))
        columns.append(kind_named(form.kind).from_stored(form))
    return tuple(columns)


def _split_by(counts: list[int], items: list[_Item]) -> list[tuple[_Item, ...]]:
    """Cut a list into runs of these lengths."""
    if min(counts, default=0) < 0:
        raise Unreadable("the encoding of its columns contradicts itself")
    return [tuple(items[end - count : end]) for count, end in zip(counts, accumulate(counts), strict=True)]


def _read_notations(group: Any) -> tuple[tuple[str, str, str], ...]:
    """The name, the decimal mark and the unit of each numeric column."""
    names = get_texts(group, "names", None)
    decimals = [one_of("decimal mark", mark, ("", ".", ",")) for mark in get_texts(group, "decimals", len(names))]
    return tuple(zip(names, decimals, get_texts(group, "units", len(names)), strict=True))


def _read_never_negative(group: Any, targets: Sequence[Column]) -> tuple[int, ...]:
    """The indices of some numeric targets."""
    indices = get_array(group, _NEVER_NEGATIVE, "iu", (None,)).tolist()
    if targets[0].kind != NUMBER or not set(indices) <= set(range(len(targets))):
        raise Unreadable("what it says is never negative is not among its numeric targets")
    return tuple(indices)


def _read_exposure(group: Any, targets: Sequence[Column]) -> Exposure:
    """The exposure of targets that all have a log link."""
    exposure = Exposure(get_texts(group, _EXPOSURE, 1)[0], float(get_finite(group, "mean_exposure", (1,))[0]))
    if exposure.mean <= 0 or not all(target.stored().has_log_link for target in targets):
        raise Unreadable("its exposure does not suit its targets")
    return exposure


def _read_mean_factors(group: Any, targets: Sequence[Column]) -> tuple[float, ...]:
    """A factor for each target, which is 1 unless the target is logarithmic."""
    factors = get_finite(group, _MEAN_FACTORS, (len(targets),)).tolist()
    for factor, target in zip(factors, targets, strict=True):
        if factor <= 0 or (factor != 1 and not target.is_logarithmic):
            raise Unreadable("its factors of the mean do not suit its targets")
    return tuple(factors)
