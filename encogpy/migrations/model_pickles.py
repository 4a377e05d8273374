"""The networks, and what `fit` left with them, in the pickles of releases 0.3.0 and 0.4.0."""

from encogpy.nn.calibration import Calibration
from encogpy.nn.ensemble import Ensemble
from encogpy.nn.network import FlatNetwork
from encogpy.nn.provenance import Provenance
from encogpy.nn.spread import Spread
from encogpy.nn.weight_store import WeightStore

CLASSES: dict[str, dict[str, type]] = {
    "encogpy.model.network": {"FlatNetwork": FlatNetwork},
    "encogpy.model.ensemble": {"Ensemble": Ensemble},
    "encogpy.model.weight_store": {"WeightStore": WeightStore},
    "encogpy.model.calibration": {"Calibration": Calibration},
    "encogpy.model.fitted.provenance": {"Provenance": Provenance},
    "encogpy.model.fitted.spread": {"Spread": Spread},
}
