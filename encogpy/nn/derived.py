"""What is worked out from a model's weights, and kept for as long as those are known to be the same.

It lies beside the model and not in it, so that copies and pickles never carry it.
"""

import weakref
from collections.abc import Hashable
from typing import Any

# By a model's id: the revisions of its weights, and the values that hold for them.
_kept: dict[int, tuple[list[object], dict[Hashable, Any]]] = {}


def derived_values(model: object, revisions: list[object]) -> dict[Hashable, Any]:
    """The values that hold for these revisions of the model's weights, to look up and to add to.

    Read the weights only after the revisions. A value from weights that change meanwhile is then never found again.
    """
    entry = _kept.get(id(model))
    if entry is None:
        weakref.finalize(model, _kept.pop, id(model), None)
    if entry is None or entry[0] != revisions:
        entry = _kept[id(model)] = revisions, {}
    return entry[1]
