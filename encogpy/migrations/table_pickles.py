"""The encodings and columns in the pickles of releases 0.3.0 and 0.4.0."""

from encogpy.migrations.stand_ins import State, stand_in
from encogpy.tables.columns.column import Column, RobustColumn
from encogpy.tables.columns.derived_columns import DateColumn, LogColumn, MeansColumn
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
    return Encoding(**{new: state[old] for old, new in _ENCODING_FIELDS.items() if old in state})


def _scaling(state: State) -> Scaling:
    return Scaling(state["_columns"], state["_targets"], _lists=state["_lists"])


CLASSES: dict[str, dict[str, type]] = {
    "encogpy.model.encoding": {"Encoding": stand_in(Encoding, _encoding), "Column": Column},
    "encogpy.model.scaling": {"Scaling": stand_in(Scaling, _scaling)},
    "encogpy.model.data.schema": {"Notation": Notation, "Schema": Schema},
    "encogpy.model.inputs.column": {"Column": Column, "RobustColumn": RobustColumn},
    "encogpy.model.inputs.derived_columns": {
        "DateColumn": DateColumn,
        "LogColumn": LogColumn,
        "MeansColumn": MeansColumn,
    },
}
