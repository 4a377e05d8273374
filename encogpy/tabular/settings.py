"""The keywords of `fit` that decide which model it makes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self, TypeAlias

from encogpy.errors import OptionError
from encogpy.methods.catalog import as_method
from encogpy.methods.rules import Adam, Backprop, Method
from encogpy.nn.activations import Activation
from encogpy.nn.image_losses import ImageLoss
from encogpy.nn.losses import Gaussian, Loss, Quantile
from encogpy.support.checks import one_of, whole_number
from encogpy.support.spelling import option
from encogpy.tabular.learning.recipes import FEW_ROWS
from encogpy.tabular.splits import FOLDS, SPLITS

Names: TypeAlias = str | int | Iterable[str | int]

TASKS = ("regression", "classification")
TRANSFORMS = ("none", "log", "auto")
EFFORTS = ("quick", "good", "best")
HIDDEN = (64, 32)
# From this many rows on, mini-batches get there sooner, and more members add little.
LARGE_TABLE = 10_000
_MOST_TRIES, _MOST_FOLDS = 10_000, 16
_MEMBERS = {"good": 6, "best": 8}


@dataclass(frozen=True)
class FitSettings:
    """What is None is settled by the table, or by `completed`."""

    target: tuple[str, ...] = ()
    task: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    weight: str | None = None
    balanced: bool = False
    split: str | None = None
    group: str | None = None
    time: str | None = None
    hidden: tuple[int, ...] | None = None
    activation: str | Activation | Iterable[str | Activation] | None = None
    ensemble: int | None = None
    restarts: int = 1
    seed: int = 0
    iterations: int | None = None
    patience: int | None = None
    target_loss: float | None = None
    method: Method | None = None
    loss: str | Loss | None = None
    batch_size: int | None = None
    shuffle: bool = True
    l1: float = 0.0
    l2: float | None = None
    precision: str = "float32"
    effort: str = "quick"
    transform: str | None = None
    monotonic: tuple[tuple[str, int], ...] = ()
    positive: object = None

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """Take the keywords in any of the forms that users may give them in."""
        for name in keywords.keys() & {"target", "ignore", "categorical", "numeric", "hidden"}:
            if (given := keywords[name]) is None and name == "hidden":
                continue
            given = given.decode() if isinstance(given, bytes) else given
            listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            keywords[name] = tuple(listed if name == "hidden" else map(str, listed))
        if isinstance(activation := keywords.get("activation"), Iterable) and not isinstance(activation, str):
            keywords["activation"] = tuple(activation)
        keywords["monotonic"] = _directions(keywords.get("monotonic"))
        keywords["method"] = as_method(keywords["method"]) if keywords.get("method") else None
        return cls(**keywords)

    def __post_init__(self) -> None:
        split = one_of("split", self.split_kind, SPLITS)
        one_of("effort", self.effort, EFFORTS)
        if self.task is not None:
            one_of("task", self.task, TASKS)
        if self.transform is not None:
            one_of("transform", self.transform, TRANSFORMS)
        if split == "group" and self.group is None:
            raise OptionError(f"A split by groups needs their column. Name it with {option('group')}.")
        for name, column in (("group", self.group), ("time", self.time)):
            if column is not None and split != name:
                raise OptionError(f"{option(name)} is for {option('split', name)}, not {option('split', split)}.")
        whole_number("seed", self.seed, at_least=0)
        for name, least in (("ensemble", 1), ("restarts", 1), ("iterations", 0), ("patience", 1)):
            if (value := getattr(self, name)) is not None:
                whole_number(name, value, at_least=least)
        if (self.ensemble or 5) * self.restarts > _MOST_TRIES:
            raise OptionError(f"ensemble times restarts must be at most {_MOST_TRIES:,}.")
        if isinstance(self.loss, ImageLoss):
            raise OptionError("fit standardises each target, which an image loss does not allow. Use a Trainer.")
        if getattr(self.loss, "name", self.loss) in (Gaussian.name, Quantile.name):
            raise OptionError(
                "fit gives each target one output, and this loss needs several. Use a Trainer, or the effort 'good' "
                "and predict_interval."
            )

    @property
    def split_kind(self) -> str:
        return self.split or ("group" if self.group else "time" if self.time else "random")

    @property
    def transform_kind(self) -> str:
        return self.transform or ("none" if self.effort == "quick" else "auto")

    @property
    def folds(self) -> int:
        return FOLDS if self.effort == "quick" else min(max(self.ensemble or 0, FOLDS), _MOST_FOLDS)

    def completed(self, rows: int) -> Self:
        if self.effort != "quick":
            members = _MOST_FOLDS if rows < FEW_ROWS else _MEMBERS[self.effort]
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


def _directions(monotonic: Any) -> tuple[tuple[str, int], ...]:
    if not isinstance(monotonic, Mapping | None):
        raise OptionError(f"monotonic takes a direction for each column, as in {{'area': +1}}, not {monotonic!r}.")
    for name, direction in (monotonic or {}).items():
        if not isinstance(direction, Real) or isinstance(direction, bool) or direction not in (-1, 0, 1):
            raise OptionError(f"The direction of {name!r} must be +1 or -1, not {direction!r}.")
    return tuple((str(name), int(direction)) for name, direction in (monotonic or {}).items() if direction)
