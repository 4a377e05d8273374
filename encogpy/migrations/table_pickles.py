"""The encodings and columns in the pickles of releases 0.3.0 and 0.4.0."""

from functools import partial

from encogpy.migrations.stand_ins import State, stand_in
from encogpy.tables.columns.column import Column
from encogpy.tables.columns.forms import Stored
from encogpy.tables.columns.kinds import kind_named
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.encoding import Encoding
from encogpy.tables.scaling import Scaling
from encogpy.tables.schema import Notation, Schema

_ENCODING_FIELDS = {
    "_columns": "all_columns",
    "_targets": "target_columns",
    "_label_type": "label_type",
    "_weight": "weight_column",
    "_ranges": "ranges",
    "_notations": "notations",
    "_gaps": "missing_texts",
    "_chosen_positive": "chosen_positive",
}


def _encoding(state: State) -> Encoding:
    """An encoding's fields were private, and 0.3.0 had fewer."""
    return Encoding(**{new: state[old] for old, new in _ENCODING_FIELDS.items() if old in state})


def _scaling(state: State) -> Scaling:
    """FANN's scaling, whose columns have been converted by now."""
    return Scaling(state["_columns"], state["_targets"], _lists=state["_lists"])


def _column(state: State, *, keeps_gaps: bool = False) -> Column:
    """One class had the fields of all kinds, much as a file has them."""
    stored = Stored(
        **{field: state[field] for field in ("name", "kind", "center", "scale", "categories", "shares")},
        log_mean=state.get("mean", 0.0),
        numbers=state.get("periods") or state.get("values", ()),
        date_order=state.get("order", ""),
        keeps_gaps=keeps_gaps,
    )
    return kind_named(stored.kind).from_stored(stored)


# Every kind has the layout of this one. Their base is abstract, and so cannot stand in.
_OldColumn = stand_in(NumberColumn, _column)
_OldColumnWithGaps = stand_in(NumberColumn, partial(_column, keeps_gaps=True))

CLASSES: dict[str, dict[str, type]] = {
    "encogpy.model.encoding": {"Encoding": stand_in(Encoding, _encoding), "Column": _OldColumn},
    "encogpy.model.scaling": {"Scaling": stand_in(Scaling, _scaling)},
    "encogpy.model.data.schema": {"Notation": Notation, "Schema": Schema},
    "encogpy.model.inputs.column": {"Column": _OldColumn, "RobustColumn": _OldColumnWithGaps},
    "encogpy.model.inputs.derived_columns": {
        "DateColumn": _OldColumnWithGaps,
        "LogColumn": _OldColumn,
        "MeansColumn": _OldColumn,
    },
}
