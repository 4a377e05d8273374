"""All the options that decide which model `fit` makes, and the defaults that depend on the table."""

from dataclasses import replace
from typing import Self

from encogpy.methods.catalog import as_method
from encogpy.methods.rules import Adam, Backprop
from encogpy.nn.losses.catalog import deviance_of
from encogpy.support.options.declaring import option_set
from encogpy.tabular.learning.portfolio import FEW_ROWS
from encogpy.tabular.options import InputRoles, LearningOptions, ModelOptions, SplitOptions, TargetOptions
from encogpy.tabular.splits import FOLDS

HIDDEN = (64, 32)
# From this many rows on, mini-batches get there sooner, and more members add little.
LARGE_TABLE = 10_000
_MOST_FOLDS = 16
_MEMBERS = {"good": 6, "best": 12}
_SMALL_TABLE_MEMBERS = 10


@option_set
class FitSettings(LearningOptions, ModelOptions, SplitOptions, InputRoles, TargetOptions):
    """What a model stores of its `fit`. What is None is settled by the table, or by `completed`."""

    @property
    def transform_kind(self) -> str:
        """The transform that is named, or else the effort's."""
        return self.transform or ("none" if self.effort == "quick" else "auto")

    @property
    def has_log_link(self) -> bool:
        """Whether the loss is a deviance, or is to be one for the sake of an exposure."""
        return self.exposure is not None or deviance_of(self.loss) is not None

    @property
    def folds(self) -> int:
        """How many folds the rows are divided into."""
        return FOLDS if self.effort == "quick" else min(max(self.ensemble or 0, FOLDS), _MOST_FOLDS)

    def completed(self, rows: int) -> Self:
        """These settings with the defaults for a table of so many rows. Recipes choose the rest."""
        if self.effort != "quick":
            members = max(_MEMBERS[self.effort], _SMALL_TABLE_MEMBERS if rows < FEW_ROWS else 0)
            return replace(self, ensemble=self.ensemble or min(members, rows // 2))
        large = rows >= LARGE_TABLE
        method = self.method or (Adam(0.003) if large or self.batch_size else as_method("irprop+"))
        takes_batches = large and isinstance(method, Adam | Backprop)
        batch_size = self.batch_size or (max(200, min(2000, rows // 250)) if takes_batches else None)
        most_iterations, patience = (200, 10) if batch_size and large else (1000, 50)
        return replace(
            self,
            ensemble=self.ensemble or (2 if large else 5),
            method=method,
            batch_size=batch_size,
            iterations=most_iterations if self.iterations is None else self.iterations,
            patience=self.patience or patience,
        )
