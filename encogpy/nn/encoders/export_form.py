"""An encoder as elementwise NumPy formulas, which the exports trace. So they need no code for any one encoder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from encogpy.support.arrays import Floats, Integers

# The source that holds (x - centers) / scales. A missing value is still NaN there.
SCALED = "scaled"


@dataclass(frozen=True)
class FeatureMap:
    """Value j is `formula(source[columns[j]], *(table[j] for table in tables))`.

    Attributes
    ----------
    name : str
        An identifier, by which later maps can read it.
    source : str
        SCALED, or the name of an earlier map that depends on no parameter.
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
class ExportForm:
    """One network's encoder. A feature is its map's value times its factor, plus its offset."""

    centers: Floats
    scales: Floats
    maps: Sequence[FeatureMap]
    factors: Floats
    offsets: Floats
