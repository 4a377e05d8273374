"""The multiresolution hash encoding: the reference for cl/encoders/hash_grid.cl."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import OptionError
from encogpy.nn.encoders.bounds import Bounds, survey
from encogpy.nn.encoders.encoder import Block, Description, Encoded, Encoder, KernelCode, Parameters, Table, described
from encogpy.nn.encoders.export_form import ExportForm, GridMap
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.attributes import Guarded
from encogpy.support.checks import whole_number
from encogpy.support.faults import Unreadable
from encogpy.support.rounding import round_up
from encogpy.support.subclasses import require_preset

# A corner's hash is the exclusive or of its coordinates times these, in 32 bits.
_PRIMES = (1, 2_654_435_761, 805_459_861, 3_674_653_429)
_MOST_LEVELS, _MOST_FEATURES, _LARGEST_TABLE = 32, 8, 1 << 24
# With more cells, float32 could no longer tell where in one a row lies.
_MOST_CELLS = 1 << 20
# By default, the cells grow in number by at most this factor from level to level, starting from at most so many.
_GROWTH, _COARSEST = 1.5, 16
# The entries start near 0, so that the first network is smooth.
_FIRST_SPREAD = 1e-4


class _Corner(NamedTuple):
    """One corner of each row's cell at one level. A row's share of it is the product of its `factors`."""

    level: int
    entries: Integers
    factors: Floats
    # The derivatives of the factors by the place in the unit box.
    slopes: Floats


class HashGrid(Guarded, Encoder):
    """An encoder of 1 to 4 coordinates, after Müller, Evans, Schied and Keller (2022).

    It is a stack of ever finer grids with learned features at their corners, between which a row's are interpolated.
    A grid with more corners than `table_size` shares its entries by a hash. A step moves only the entries that its
    rows reach. Rows outside the box count as lying on its edge.

    Parameters
    ----------
    x : array_like
        The rows, or only the corners of the box that they lie in.
    levels : int, optional
        The number of grids. By default each has up to 1.5 times the cells of the one before along an input.
    features : int, default 2
        Those of each grid, up to 8.
    table_size : int, default 524288
        The most entries of one grid: a power of two.
    coarsest, finest : int, optional
        The cells along an input in the first and the last grid. By default the last has a corner for each row of `x`.

    Raises
    ------
    DataError
        If `x` is empty or not finite.
    OptionError
        If `x` has over 4 columns, or a setting is out of range.

    Examples
    --------
    >>> x = np.mgrid[:256, :256].reshape(2, -1).T
    >>> eg.FlatNetwork([2, 64, 64, 3], embedding=eg.HashGrid(x)).embedding
    <HashGrid: 2 columns to 16 features>
    """

    kind = "hash_grid"

    def __init__(
        self,
        x: ArrayLike,
        levels: int | None = None,
        features: int = 2,
        table_size: int = 1 << 19,
        *,
        coarsest: int | None = None,
        finest: int | None = None,
    ) -> None:
        self._bounds, steps = survey(x, "HashGrid")
        if len(steps) > len(_PRIMES):
            raise OptionError(f"A HashGrid takes 1 to 4 inputs, not {len(steps)}. Use Embedding or FourierFeatures.")
        self._features = whole_number("features", features, at_least=1, at_most=_MOST_FEATURES)
        self._table_size = whole_number("table_size", table_size, at_least=2, at_most=_LARGEST_TABLE)
        if self._table_size.bit_count() > 1:
            raise OptionError(f"table_size must be a power of two, not {table_size}.")
        if finest is not None:
            steps = np.full(len(steps), whole_number("finest", finest, at_least=1, at_most=_MOST_CELLS))
        last = np.minimum(np.rint(steps), _MOST_CELLS)
        first = min(_COARSEST, math.ceil(last.max() / 8)) if coarsest is None else coarsest
        first = whole_number("coarsest", first, at_least=1, at_most=int(last.max()))
        if levels is None:
            levels = round_up(1 + math.ceil(math.log(last.max() / first, _GROWTH)), 4)
        count = whole_number("levels", levels, at_least=1, at_most=_MOST_LEVELS)
        # Levels by inputs. Counted from the finest, so that a lone level is that one.
        self._cells: Integers = np.rint(np.geomspace(last, np.minimum(first, last), count)[::-1]).astype(np.int64)

    @property
    def inputs(self) -> int:
        """How many columns it reads."""
        return int(self._cells.shape[1])

    @property
    def width(self) -> int:
        """How many features the first layer reads."""
        return len(self._cells) * self._features

    @cached_property
    def _corner_counts(self) -> Floats:
        counts: Floats = np.prod(self._cells + 1.0, axis=1)
        return counts

    @property
    def _is_hashed(self) -> Flags:
        return self._corner_counts > self._table_size

    @cached_property
    def table(self) -> Table:
        """Each level is a segment, of which a row reaches the corners of one cell."""
        sizes = np.minimum(self._corner_counts, self._table_size).astype(np.int64)
        return Table(np.append(0, np.cumsum(sizes)), self._features, 2**self.inputs)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The table, as entries by features. The coarsest level's come first."""
        return (Block("table", (int(self.table.starts[-1]), self._features), decays=False),)

    def draw(self, parameters: Parameters, random: np.random.Generator) -> None:
        """Write the values that a new network starts from into `parameters`."""
        parameters["table"][:] = random.uniform(-_FIRST_SPREAD, _FIRST_SPREAD, parameters["table"].shape)

    def _corners(self, places: Floats) -> Iterator[_Corner]:
        for level, cells in enumerate(self._cells):
            cell = np.minimum(np.floor(places * cells), cells - 1)
            fractions = places * cells - cell
            for offsets in map(np.array, product((0, 1), repeat=self.inputs)):
                corner = cell.astype(np.int64) + offsets
                if self._is_hashed[level]:
                    entries = np.bitwise_xor.reduce(corner * _PRIMES[: self.inputs], axis=1) % self._table_size
                else:
                    entries = np.ravel_multi_index(tuple(corner.T), cells + 1, order="F")
                factors = np.where(offsets, fractions, 1 - fractions)
                yield _Corner(level, self.table.starts[level] + entries, factors, (2.0 * offsets - 1) * cells)

    def encode(self, x: Floats, parameters: Parameters) -> Encoded:
        """Take rows by inputs forward, in float64."""
        table, unit = parameters["table"], self._bounds.unit(x)
        places, by_level = np.clip(unit, 0, 1), (len(x), len(self._cells), self._features)
        features = np.zeros(by_level)
        for level, entries, factors, _ in self._corners(places):
            features[:, level] += factors.prod(axis=1, keepdims=True) * table[entries]

        def by_parameters(by_features: Floats) -> Parameters:
            sums = np.zeros(table.shape)
            for level, entries, factors, _ in self._corners(places):
                np.add.at(sums, entries, factors.prod(axis=1, keepdims=True) * by_features.reshape(by_level)[:, level])
            return {"table": sums}

        def by_inputs(by_features: Floats) -> Floats:
            sums, is_derived = np.zeros(places.shape), np.eye(self.inputs, dtype=np.bool_)
            for level, entries, factors, slopes in self._corners(places):
                by_share = (table[entries] * by_features.reshape(by_level)[:, level]).sum(axis=1, keepdims=True)
                sums += by_share * np.where(is_derived, slopes, factors[:, None]).prod(axis=2)
            return np.where(unit == places, sums / self._bounds.spans, 0.0)

        return Encoded(features.reshape(len(x), self.width), by_parameters, by_inputs)

    @property
    def _multipliers(self) -> Integers:
        """Levels by inputs: what a corner's coordinates are multiplied by, to find its entry."""
        strides = np.cumprod(np.column_stack([np.ones(len(self._cells)), self._cells[:, :-1] + 1]), axis=1)
        return np.where(self._is_hashed[:, None], _PRIMES[: self.inputs], strides).astype(np.int64)

    def export_form(self, parameters: Parameters) -> ExportForm:
        """Return its forward step for the exports to C and ONNX."""
        # Only the low bits count in a hash, and C's long may have no more than 32.
        multipliers, size = self._multipliers % self._table_size, self._table_size
        tables = {"entries": parameters["table"]}
        grid = GridMap("grid", self._cells, multipliers, self._is_hashed, size, self.table.starts[:-1], tables)
        return ExportForm(*self._bounds, [grid], np.ones(self.width), np.zeros(self.width))

    def kernel_code(self) -> KernelCode:
        """Return the tables that cl/encoders/hash_grid.cl describes."""
        levels = np.column_stack([self._is_hashed, self._cells, self._multipliers.astype(np.uint32).view(np.int32)])
        return KernelCode(
            "encoders/hash_grid.cl",
            constants=np.concatenate(self._bounds),
            indices=np.concatenate([self.table.starts, levels.ravel()]),
            gradient_tasks=0,
            operations=len(self._cells) * self.table.terms * 8 * (self.inputs + self._features),
        )

    def describe(self) -> Description:
        """Return the bounds and the grids."""
        sizes = {"features": self._features, "table_size": self._table_size}
        return {**self._bounds.describe(), "cells": self._cells, **sizes}

    @classmethod
    def from_description(cls, description: Description, inputs: int) -> Self:
        """Undo `describe`, or raise Unreadable."""
        grid = cls.__new__(cls)
        grid._bounds = Bounds.from_description(description, inputs)
        grid._cells = cells = described(description, "cells", np.int64, (None, inputs))
        grid._features, grid._table_size = (
            int(described(description, name, int, ())) for name in ("features", "table_size")
        )
        is_valid = (
            inputs <= len(_PRIMES)
            and 0 < len(cells) <= _MOST_LEVELS
            and 0 < cells.min() <= cells.max() <= _MOST_CELLS
            and 0 < grid._features <= _MOST_FEATURES
            and 1 < grid._table_size <= _LARGEST_TABLE
            and grid._table_size.bit_count() == 1
        )
        if not is_valid:
            raise Unreadable("the sizes of its hash grid are out of range")
        return grid

    def require_suitable(self, inputs: int) -> None:
        """Also refuse a subclass that changes the formulas, since the kernels would not follow."""
        require_preset(self, "encoder", "Compute your own features first, and give those to the network.")
        super().require_suitable(inputs)
