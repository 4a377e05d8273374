"""Rows that a user has given a trainer, and may refill between its calls."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from encogpy.engines.data.examples import Examples, as_member_weights
from encogpy.engines.data.fingerprint import fingerprint_of
from encogpy.errors import DataError, warn
from encogpy.nn.dataset import Dataset, require_valid_values
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.losses.loss import Loss
from encogpy.support.ranks import Ranks
from encogpy.support.watch import Watch
from encogpy.training.resuming import local_rows


class GivenRows:
    """`data` and the members' `weights` as they were given, and the `examples` that are made of them.

    `weights_name` is the argument that messages name. With `same_data`, only the weights differ from those.
    Rows that take the place of `earlier` ones may need fewer checks. For a loss on derivatives, `join` makes its
    rows of the data.
    """

    def __init__(
        self,
        model: Model,
        loss: Loss,
        ranks: Ranks,
        data: Any,
        weights: ArrayLike | None = None,
        weights_name: str = "",
        same_data: "GivenRows | None" = None,
        earlier: Examples | None = None,
        join: Callable[[Dataset | None], Dataset] | None = None,
    ) -> None:
        self._model, self._loss, self._ranks = model, loss, ranks
        self._same_data, self._join = None if join else same_data, join
        self.data = data
        self._weights, self._weights_name = weights, weights_name
        alike = earlier.successor(data) if earlier and weights is None and not (model.encoding or join) else None
        self.examples = alike or self._make_examples()
        self._watch = self._new_watch(is_strict=False)
        self._is_outdated = False

    def _make_examples(self) -> Examples:
        model, ranks = self._model, self._ranks
        data = self._same_data.examples.data if self._same_data else local_rows(model, self.data, ranks)
        if self._join and isinstance(self.data, Dataset | None):
            data = self._join(data)
        self._weights = as_member_weights(self._weights, self._weights_name, len(members_of(model)), data)
        examples = Examples(data, members_of(model)[0].topology, self._loss, self._weights, ranks)
        if self._join:
            examples.fingerprint = fingerprint_of(self.data, ranks)
        return examples

    def _new_watch(self, *, is_strict: bool) -> Watch:
        is_watched = isinstance(self.data, Dataset) and not self._same_data
        arrays = (self.data.x, self.data.y, self.data.sample_weight, self.data.dy_dx) if is_watched else ()
        return Watch(*arrays, self.examples.member_weights, is_strict=is_strict)

    def has_changed(self, *, thorough: bool = False) -> bool:
        """Whether the arrays of any rank differ from those that the examples were made of."""
        # It stays so if an edit is taken back, because the device may have read the edited rows meanwhile.
        self._is_outdated = self._is_outdated or any(self._ranks.gathered(self._watch.has_changed(thorough=thorough)))
        return self._is_outdated

    def renew(self) -> None:
        """Bring the examples up to date, in place. If the new values are refused, they stay outdated."""
        try:
            if isinstance(self.data, Dataset):
                require_valid_values(self.data)
            self.examples.become(self._make_examples())
        except DataError as error:
            raise DataError(f"The data has changed since the trainer took it. Now {error}") from error
        # Whoever has edited the rows once may do so again, so from here on no check is left out.
        may_be_late = self._watch.may_be_late
        self._watch = self._new_watch(is_strict=True)
        self._is_outdated = False
        if may_be_late:
            warn(
                "A few values of a large data set were edited, and the latest steps may have run on the old ones. "
                "From now on this trainer checks every row at every call."
            )
