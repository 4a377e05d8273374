"""Several targets that are each yes or no."""

from dataclasses import replace

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.losses.cross_entropy import CrossEntropy
from encogpy.support.arrays import Floats
from encogpy.support.spelling import option, option_name
from encogpy.tables.contents import holds_numbers
from encogpy.tables.schema import truths_in
from encogpy.tables.table import Table, shown
from encogpy.tabular.settings import FitSettings


def _as_zero_or_one(table: Table, index: int) -> Floats | None:
    if table.kind(index) != "b" and not holds_numbers(table, index):
        return truths_in(table.labels(index), with_answers=True)
    values = table.numbers(index)
    return values if np.all((values == 0) | (values == 1) | np.isnan(values)) else None


def as_multilabel(table: Table, targets: list[int], settings: FitSettings) -> Table | None:
    """The table with its targets as 0 and 1, if they are to be one multi-label model.

    Raises
    ------
    OptionError
        If that is asked for, and the targets or the other options do not allow it.
    """
    is_asked = settings.task == "multilabel" or (settings.task == "classification" and len(targets) > 1)
    if is_asked and len(targets) < 2:
        raise OptionError(f"{option('task', 'multilabel')} needs several targets. One is a classification.")
    for_amounts = settings.has_log_link or settings.transform == "log"
    has_other_loss = getattr(settings.loss, "name", settings.loss) not in (None, CrossEntropy.name)
    if not is_asked and (len(targets) < 2 or settings.task or for_amounts or has_other_loss):
        return None
    columns = list(table.columns)
    for index in targets:
        if (values := _as_zero_or_one(table, index)) is None:
            if not is_asked:
                return None
            raise OptionError(
                f"Several targets of classes must each be 0 or 1, or yes or no, and {shown(table.names[index])} is "
                "not. Fit a model for each column of classes."
            )
        columns[index] = values
    if for_amounts or settings.balanced or settings.positive is not None:
        unsuited = (
            "a log link or a logarithm" if for_amounts else option_name("balanced" if settings.balanced else "positive")
        )
        raise OptionError(f"A multi-label model does not go with {unsuited}.")
    return replace(table, columns=columns)
