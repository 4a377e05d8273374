"""An encoder as the exports take it: elementwise NumPy formulas, which they trace, and interpolation in grids."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from encogpy.support.arrays import Flags, Floats, Integers

# The source that holds (x - centers) / scales. A missing value is still NaN there.
SCALED = "scaled"
# The source that holds those values times the form's `projection`.
PROJECTED = "projected"


@dataclass(frozen=True)
class FeatureMap:
    """Value j is `formula(source[columns[j]], *(table[j] for table in tables))`.

    Attributes
    ----------
    name : str
        An identifier, by which later maps can read it.
    source : str
        SCALED, PROJECTED, or the name of an earlier map that depends on no parameter.
    columns : array of int
        Where each value finds its argument in the source.
    formula : callable
        In the operations that encogpy/trace/ can follow.
    tables : dict of arrays
        The formula's further arguments, in order.
    mixes : array, optional
        Columns by values by terms. The tables are then columns by terms, and a value is this sum over its terms.
    is_feature : bool
        Whether the first layer reads it. The features are those of these maps, in order.
    """

    name: str
    source: str
    columns: Integers
    formula: Callable[..., Floats]
    tables: Mapping[str, Floats] = field(default_factory=dict)
    mixes: Floats | None = None
    is_feature: bool = True

    @property
    def width(self) -> int:
        """How many values it has."""
        return len(self.columns) * (1 if self.mixes is None else self.mixes.shape[-2])


@dataclass(frozen=True)
class GridMap:
    """For each level, the features at the corners of a cell, interpolated to the SCALED values within 0 and 1.

    Attributes
    ----------
    name : str
        An identifier.
    cells, multipliers : array of int
        Levels by inputs. A corner's entry is the sum of its coordinates times the multipliers.
    is_hashed : array of bool
        The levels at which it is instead their exclusive or, modulo `hashed_size`. No level has more entries.
    starts : array of int
        Each level's first entry.
    tables : dict of arrays
        Only "entries", as entries by features.
    """

    name: str
    cells: Integers
    multipliers: Integers
    is_hashed: Flags
    hashed_size: int
    starts: Integers
    tables: Mapping[str, Floats]
    is_feature: ClassVar[bool] = True

    @property
    def features(self) -> int:
        """Those of each level."""
        return int(self.tables["entries"].shape[-1])

    @property
    def width(self) -> int:
        """How many values it has."""
        return len(self.cells) * self.features


@dataclass(frozen=True)
class ExportForm:
    """One network's encoder. A feature is its map's value times its factor, plus its offset.

    The `projection` is values by inputs. Like the centers and the scales, it depends on no parameter.
    """

    centers: Floats
    scales: Floats
    maps: Sequence[FeatureMap | GridMap]
    factors: Floats
    offsets: Floats
    projection: Floats | None = None
