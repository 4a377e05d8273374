"""The `encoding` and `scaling` groups of a model file. docs/file-format.md describes the layout."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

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
from encogpy.tables.columns.column import CATEGORY, IGNORED, KINDS, NUMBER, Column, RobustColumn
from encogpy.tables.columns.derived_columns import DATE, MEANS, DateColumn, LogColumn, MeansColumn
from encogpy.tables.dates import ORDERS
from encogpy.tables.encoding import LABEL_TYPES, Encoding
from encogpy.tables.scaling import Scaling

_RICH_COLUMNS, _LOGARITHMS, _MEAN_FACTORS = "rich_columns", "logarithms", "mean_factors"
FEATURES = (_RICH_COLUMNS, _LOGARITHMS, _MEAN_FACTORS, PACKED_TEXTS)
_NOTATION = ("names", "decimals", "units")
_SIDES = ("inputs", "outputs")


def write_encoding(group: Any, encoding: Encoding) -> list[str]:
    """Return the further features that a reader needs."""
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
    features = sorted(set(features))
    features += [_LOGARITHMS] * any(
        column.is_logarithmic for column in (*encoding.all_columns, *encoding.target_columns)
    )
    if all(type(column) in (Column, LogColumn) for column in encoding.all_columns):
        return features
    own, columns = group["columns"], encoding.all_columns
    lists = [getattr(column, "periods", None) or getattr(column, "values", ()) for column in columns]
    put_array(own, "keeps_gaps", np.array([column.keeps_gaps for column in columns], np.uint8))
    put_array(own, "date_orders", text([getattr(column, "order", "") for column in columns]))
    put_array(own, "number_counts", np.array([len(numbers) for numbers in lists]))
    put_array(own, "numbers", np.concatenate(lists, dtype=np.float64))
    return [*features, _RICH_COLUMNS]


def _write_columns(group: Any, columns: Sequence[Column]) -> list[str]:
    features = put_texts(group, "names", [column.name for column in columns])
    put_array(group, "kinds", text([column.kind for column in columns]))
    put_array(group, "centers", np.array([column.center for column in columns], np.float64))
    put_array(group, "scales", np.array([column.scale for column in columns], np.float64))
    put_array(group, "category_counts", np.array([len(column.categories) for column in columns], np.int64))
    features += put_texts(group, "categories", [category for column in columns for category in column.categories])
    put_array(group, "shares", np.array([share for column in columns for share in column.shares], np.float64))
    if any(column.is_logarithmic for column in columns):
        put_array(group, "log_means", np.array([column.usual if column.is_logarithmic else 0.0 for column in columns]))
    return features


def read_encoding(group: Any) -> Encoding:
    columns, targets = (_read_columns(get_group(group, name)) for name in ("columns", "targets"))
    label_type = one_of("label type", get_attribute(group, "label_type", "S"), LABEL_TYPES)
    if "keeps_gaps" in group["columns"] or any(column.kind in (DATE, MEANS) for column in columns):
        columns = _enriched(group["columns"], columns)
    kinds = [target.kind for target in targets]
    if set(kinds) != {NUMBER} and kinds != [CATEGORY]:
        raise Unreadable("its targets are neither numbers nor one column of classes")
    numeric = sum(column.kind == NUMBER for column in columns)
    ranges = get_finite(group, "ranges", (numeric, 2)).tolist() if "ranges" in group else []
    notations = _read_notations(get_group(group, "notation")) if "notation" in group else ()
    gaps = tuple(get_texts(group, "gaps", None)[1:]) if "gaps" in group else None
    weight = get_texts(group, "weight", 1)[0]
    positive = get_attribute(group, "positive", "iu") if "positive" in group.attrs else None
    if positive not in (None, 0, 1):
        raise Unreadable("its positive class is neither of two")
    factors = tuple(get_finite(group, _MEAN_FACTORS, (len(targets),)).tolist()) if _MEAN_FACTORS in group else ()
    if any(factor <= 0 or not (factor == 1 or t.is_logarithmic) for factor, t in zip(factors, targets, strict=False)):
        raise Unreadable("its factors of the mean do not suit its targets")
    ends = tuple(map(tuple, ranges))
    encoding = Encoding(columns, targets, label_type, weight, ends, notations, gaps, positive, factors)
    if label_type == "number" and not all(is_plain_number(label) for label in targets[0].categories):
        raise Unreadable("its labels are said to be numbers, and are not")
    return encoding


def _read_notations(group: Any) -> tuple[tuple[str, str, str], ...]:
    names = get_texts(group, "names", None)
    decimals = [one_of("decimal mark", mark, ("", ".", ",")) for mark in get_texts(group, "decimals", len(names))]
    return tuple(zip(names, decimals, get_texts(group, "units", len(names)), strict=True))


def write_scaling(group: Any, scaling: Scaling) -> None:
    for name, lists in zip(_SIDES, scaling._sides, strict=True):
        put_array(group, name, lists)


def read_scaling(group: Any) -> Encoding:
    return Scaling.of(*(get_finite(group, name, (4, None)) for name in _SIDES))


def _read_columns(group: Any) -> tuple[Column, ...]:
    names = get_texts(group, "names", None)
    kinds = [one_of("kind of column", kind, (*KINDS, DATE, MEANS)) for kind in get_texts(group, "kinds", len(names))]
    centers, scales = (get_finite(group, name, (len(names),)).tolist() for name in ("centers", "scales"))
    counts = get_array(group, "category_counts", "iu", (len(names),)).tolist()
    categories, shares = (
        get_texts(group, "categories", sum(counts)),
        get_finite(group, "shares", (sum(counts),)).tolist(),
    )
    columns = []
    for name, kind, center, scale, count, end in zip(
        names, kinds, centers, scales, counts, accumulate(counts), strict=True
    ):
        own = slice(end - count, end)
        fits = count == 0 if kind in (NUMBER, IGNORED, DATE) else 0 < count == len(set(categories[own]))
        if scale <= 0 or not fits:
            raise Unreadable(f"the encoding of its column {name!r} contradicts itself")
        columns.append(Column(name, kind, center, scale, tuple(categories[own]), tuple(shares[own])))
    means = get_finite(group, "log_means", (len(names),)).tolist() if "log_means" in group else [0] * len(names)
    return tuple(
        LogColumn(**vars(column), mean=mean) if mean > 0 and column.kind == NUMBER else column
        for column, mean in zip(columns, means, strict=True)
    )


def _enriched(group: Any, columns: Sequence[Column]) -> tuple[Column, ...]:
    keeps_gaps, counts = (
        get_array(group, name, "iu", (len(columns),)).tolist() for name in ("keeps_gaps", "number_counts")
    )
    orders, numbers = (
        get_texts(group, "date_orders", len(columns)),
        get_finite(group, "numbers", (sum(counts),)).tolist(),
    )
    found: list[Column] = []
    for column, keeps, order, count, end in zip(columns, keeps_gaps, orders, counts, accumulate(counts), strict=True):
        own, plain = tuple(numbers[end - count : end]), vars(column)
        if column.kind == DATE and min(own, default=1) > 0:
            found.append(DateColumn(**plain, periods=own, order=one_of("order of a date", order, ORDERS)))
        elif column.kind == MEANS and own and len(own) % len(column.categories) == 0:
            found.append(MeansColumn(**plain, values=own))
        elif column.kind in (DATE, MEANS):
            raise Unreadable(f"the encoding of its column {column.name!r} contradicts itself")
        else:
            found.append(
                RobustColumn(**plain) if keeps and type(column) is Column and column.kind == NUMBER else column
            )
    return tuple(found)
