"""The options of `fit` that decide which model it makes.

Each is declared here alone. Its keyword, its flag, its docstring, its place in a model's file and `refit` follow.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from encogpy.errors import OptionError
from encogpy.methods.catalog import METHODS, as_method
from encogpy.methods.options import TrainingOptions
from encogpy.methods.rules import Method
from encogpy.nn.activations import NAMES, ActivationLike, as_activation
from encogpy.nn.losses.catalog import LOSS_NAMES
from encogpy.nn.losses.distributions import Gaussian, Quantile
from encogpy.nn.losses.image import ImageLoss
from encogpy.nn.losses.loss import Loss
from encogpy.support.options.declaring import Converted, OptionSet, declare, declare_as_in, option_set
from encogpy.support.options.kinds import (
    Choice,
    ColumnName,
    ColumnNames,
    Directions,
    Kind,
    LayerSizes,
    Names,
    Number,
    Switch,
    WholeNumber,
)
from encogpy.support.spelling import option, option_name
from encogpy.tabular.splits import SPLITS

Columns: TypeAlias = Converted[Names, tuple[str, ...]]

TASKS = ("regression", "classification", "multilabel")
TRANSFORMS = ("none", "log", "auto")
EFFORTS = ("quick", "good", "best")
_MOST_TRIES = 10_000


class _Activations(Kind):
    """One for all layers, or a tuple with one for each. The network checks their names."""

    def check(self, keyword: str, value: Any) -> Any:
        if isinstance(value, Iterable) and not isinstance(value, str):
            return tuple(as_activation(layer) if callable(layer) else layer for layer in value)
        return as_activation(value) if callable(value) else value


class _OneMethod(Kind):
    """A method, as an object."""

    def check(self, keyword: str, value: Any) -> Method:
        return as_method(value)


class _TableLoss(Kind):
    """A loss with one output for each standardised target."""

    def check(self, keyword: str, value: Any) -> Any:
        if isinstance(value, ImageLoss):
            raise OptionError("fit standardises each target, which an image loss does not allow. Use a Trainer.")
        if callable(value):
            raise OptionError("fit standardises each target, so a loss of your own would not see yours. Use a Trainer.")
        if getattr(value, "name", value) in (Gaussian.name, Quantile.name):
            raise OptionError(
                "fit gives each target one output, and this loss needs several. Use a Trainer, or predict_interval."
            )
        return value


@option_set
class ColumnRoles(OptionSet):
    """What is not given is decided from the values, and printed."""

    ignore: Columns = declare((), ColumnNames(), "Columns to leave out.")
    categorical: Columns = declare((), ColumnNames(), "Columns to take as labels.")
    numeric: Columns = declare((), ColumnNames(), "Columns to take as numbers, even if they look like identifiers.")
    weight: str | None = declare(None, ColumnName(), "The column with the weight of each row.")


@option_set
class InputRoles(ColumnRoles):
    """What is not given is decided from the values, and printed."""

    text: Columns = declare((), ColumnNames(), "Columns to take as free text, by their words.")


@option_set
class TargetOptions(OptionSet):
    """What to predict."""

    target: Columns = declare((), ColumnNames(), "The column or columns to predict. For a file of arrays, its y.")
    task: str | None = declare(
        None,
        Choice(choices=TASKS),
        "regression, classification or multilabel. The default is classification for labels, and for codes such as "
        "0 and 1, and multilabel for several targets that are all yes or no.",
    )
    balanced: bool = declare(False, Switch(), "Let every class weigh the same in training.")
    positive: object = declare(
        None,
        Kind(metavar="LABEL"),
        "The one of two classes that scores and thresholds speak of. The default is 1 or True, or else the rarer.",
    )
    transform: str | None = declare(
        None,
        Choice(choices=TRANSFORMS),
        "log learns a positive target's logarithm, and none does not. auto tries both, and a loss with a log link "
        "if the target suits one. The default is auto, or none if `effort` is quick.",
    )
    exposure: str | None = declare(
        None, ColumnName(), "A column that the target is in proportion to, such as the years insured. New rows need it."
    )
    outliers: str = declare(
        "auto",
        Choice(choices=("auto", "keep")),
        "auto leaves out a target's placeholders, such as -999, and a few slips far beyond its tail. keep does not.",
    )
    monotonic: Converted[Mapping[str, int] | None, tuple[tuple[str, int], ...]] = declare(
        None,
        Directions(),
        "Columns with a direction: as one grows, the prediction never falls (+1) or never rises (-1).",
    )


@option_set
class SplitOptions(OptionSet):
    """They stop the training, and give the scores."""

    split: str | None = declare(
        "auto",
        Choice(choices=SPLITS),
        "How to hold rows out: random, group or time. auto goes by `group` or `time`, or else by the table's "
        "identifiers and dates.",
    )
    group: str | None = declare(None, ColumnName(), "A column whose rows with the same value are held out together.")
    time: str | None = declare(
        None,
        ColumnName(),
        "The column that orders the rows of a split by time. The default is the one column of dates, or else the "
        "rows' order.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        split = self.split_kind
        if split == "group" and self.group is None:
            raise OptionError(f"A split by groups needs their column. Name it with {option('group')}.")
        for name, column in (("group", self.group), ("time", self.time)):
            if column is not None and split != name:
                raise OptionError(f"{option(name)} is for {option('split', name)}, not {option('split', split)}.")

    @property
    def split_kind(self) -> str:
        """The split that is named, or implied by its column. "auto" leaves it to the table."""
        if self.split and self.split != "auto":
            return self.split
        return "group" if self.group else "time" if self.time else "auto"


@option_set
class ModelOptions(OptionSet):
    """What is given here holds for every recipe. The recipes choose the rest."""

    effort: str = declare(
        "good",
        Choice(choices=EFFORTS),
        "good trains several recipes of networks with encoders, and best more and larger ones. quick trains plain "
        "networks, and is taken by itself for a method, an engine or a file format that needs them.",
    )
    hidden: Converted[int | Iterable[int] | None, tuple[int, ...] | None] = declare(
        None, LayerSizes(), "The hidden layers' sizes: () for none, or as a flag 0. Plain networks have 64 and 32."
    )
    activation: Converted[ActivationLike | Iterable[ActivationLike] | None, Any] = declare(
        None, _Activations(choices=NAMES, metavar="NAME"), "That of the hidden layers. Plain networks have tanh."
    )
    ensemble: int | None = declare(
        None, WholeNumber(at_least=1), "How many networks to average in each recipe. With 1, the model is one network."
    )
    restarts: int = declare(1, WholeNumber(at_least=1), "Keep the best of so many starts for each network.")
    seed: int = declare(0, WholeNumber(at_least=0), "Decides the folds and the starting weights.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.ensemble or 5) * self.restarts > _MOST_TRIES:
            raise OptionError(
                f"{option_name('ensemble')} times {option_name('restarts')} must be at most {_MOST_TRIES:,}."
            )


@option_set
class LearningOptions(OptionSet):
    """The recipes choose what is not given. A large table has 10,000 rows or more."""

    method: Converted[str | Method | None, Method | None] = declare(
        None,
        _OneMethod(choices=METHODS),
        "The training method. The default is adam, or irprop+ for plain networks unless the table is large.",
    )
    loss: str | Loss | None = declare(
        None,
        _TableLoss(choices=LOSS_NAMES),
        "What to minimise. The default is cross_entropy for classes. For numbers it is mse, or poisson, tweedie or "
        "gamma if the target suits one.",
    )
    iterations: int | None = declare(
        None, WholeNumber(at_least=0), "The most iterations. Plain networks get 1000, or 200 epochs for a large table."
    )
    patience: int | None = declare(
        None,
        WholeNumber(at_least=1),
        "Stop after so many iterations with no new best. Plain networks get 50, or 10 for a large table.",
    )
    target_loss: float | None = declare(None, Number(metavar="LOSS"), "Stop at this training loss.")
    batch_size: int | None = declare(
        None,
        WholeNumber(at_least=1, metavar="ROWS"),
        "The rows in a mini-batch. The default depends on the size of the table.",
    )
    shuffle: bool = declare_as_in(TrainingOptions, "shuffle")
    l1: float = declare(0.0, Number(at_least=0), "The penalty on the sum of abs(weight).")
    l2: float | None = declare(
        None, Number(at_least=0), "The penalty on half the sum of squared weights. The default is chosen for you."
    )
    precision: str = declare_as_in(TrainingOptions, "precision")


# By their headings in `encogpy fit --help`, where their docstrings follow.
GROUPS: dict[str, type[OptionSet]] = {
    "target": TargetOptions,
    "columns": InputRoles,
    "held-out rows": SplitOptions,
    "model": ModelOptions,
    "training": LearningOptions,
}
