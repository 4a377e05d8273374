"""What a trainer of a mixture hands to each part. Its users see one sequence of networks, and no parts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encogpy.errors import DataError, OptionError
from encogpy.methods.options import TrainingOptions
from encogpy.nn.bundle import networks_of, parts_of
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.mixture import Mixture, member_places
from encogpy.support.arrays import as_numbers
from encogpy.support.checks import one_of
from encogpy.support.options.declaring import options_of
from encogpy.training.options import TrainerOptions


class FanOut:
    """The parts of a model in training. A network or an ensemble is its own only part."""

    def __init__(self, model: Model) -> None:
        networks = networks_of(model)
        self.parts = parts_of(model)
        self.members = len(members_of(model))
        self.places = member_places(networks) if isinstance(networks, Mixture) else [slice(0, self.members)]

    def name_of(self, index: int) -> str:
        """Words that place a message in one of the parts."""
        return f" in part {index} of the mixture" if len(self.parts) > 1 else ""

    def split_options(
        self, options: TrainerOptions, part_options: Iterable[Mapping[str, Any]] | None
    ) -> list[TrainerOptions]:
        """Each part gets its members' entries of the options that are lists, and an equal share of the memory."""
        options = options.part(TrainerOptions)
        training = options.part(TrainingOptions).keywords()
        listed = {name: value for name, value in training.items() if isinstance(value, tuple)}
        for name, value in listed.items():
            if len(value) != self.members:
                raise OptionError(
                    f"{name} must be one for all, or one for each network: {self.members}, not {len(value)}."
                )
        memory_limit = options.memory_limit and max(1, options.memory_limit // len(self.parts))
        split = []
        for place, overrides in zip(self.places, self._checked_overrides(part_options), strict=True):
            entries = {name: value[place] for name, value in listed.items()}
            split.append(replace(options, memory_limit=memory_limit, **{**entries, **overrides}))
        return split

    def _checked_overrides(self, part_options: Iterable[Mapping[str, Any]] | None) -> Sequence[Mapping[str, Any]]:
        if part_options is None:
            return [{}] * len(self.parts)
        overrides = list(part_options) if isinstance(part_options, Iterable) else []
        if len(overrides) != len(self.parts) or not all(isinstance(entry, Mapping) for entry in overrides):
            raise OptionError(f"part_options must list a dict of options for each of {len(self.parts)} parts.")
        for entry in overrides:
            for keyword in entry:
                one_of("option of a part", keyword, options_of(TrainingOptions))
        return overrides

    def split_row_weights(self, weights: ArrayLike | None, name: str) -> Sequence[ArrayLike | None]:
        """Each part's rows of an array of networks by rows. They are views, so that edits still reach the parts."""
        if weights is None or len(self.parts) == 1:
            return [weights] * len(self.parts)
        array = as_numbers(weights, name)
        if array.ndim != 2 or len(array) != self.members:
            raise DataError(f"{name} needs a row for each of {self.members} networks, not the shape {array.shape}.")
        return [array[place] for place in self.places]

    def split_rates(self, rates: Sequence[Any]) -> list[Sequence[Any]]:
        """Each part's entries of a list that has one learning rate for all, or one for each network."""
        if len(rates) not in (1, self.members):
            raise OptionError(f"learning_rate must be one for all, or one for each of {self.members} networks.")
        return [rates if len(rates) == 1 else rates[place] for place in self.places]


def join(values: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """One array with an entry for each network, from one for each part."""
    return np.concatenate(list(values))


def keywords_for(part_options: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The keywords that give each part of a model these training options. With one part, any trainer takes them."""
    return dict(part_options[0]) if len(part_options) == 1 else {"part_options": list(part_options)}
