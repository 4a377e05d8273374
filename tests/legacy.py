"""Files that the real Encog and FANN wrote, networks with their odd wiring, and the FANN library itself."""

import ctypes
import ctypes.util
import json

import numpy as np
import pytest
from cases import swept
from conftest import DATA, ROOT
from places import needs

import encogpy as eg
from encogpy.nn.activations import FORMULAS, NAMES, PerNeuron, needs_row, with_parameters
from encogpy.nn.encog.legacy_formulas import FANN
from encogpy.nn.encog.wiring import Context, Wiring
from encogpy.nn.network import network_of
from encogpy.nn.topology import Topology

SHARED = ROOT.parent / "shared"
FANN_LIBRARY = ctypes.util.find_library("floatfann")
needs_fann = needs(FANN_LIBRARY, "the FANN library")


def _cases():
    """The project's few, and all the others if they lie beside the checkout."""
    folders = [root / library for root in (SHARED / "reference", DATA) for library in ("encog", "fann")]
    for path in {(path.parent.name, path.name): path for folder in folders for path in folder.glob("*.json")}.values():
        case = json.loads(path.read_text())
        yield case | {"path": path.with_name(case["file"]), "library": path.parent.name}


CASES = sorted(_cases(), key=lambda case: (case["library"], case["name"]))
NETWORK_CASES = [case for case in CASES if case["kind"] != "data"]


def on_cases(cases):
    stored = [index for index, case in enumerate(cases) if DATA in case["path"].parents]
    return pytest.mark.parametrize("case", swept(cases, *stored), ids=lambda case: f"{case['library']}-{case['name']}")


def assert_within(actual, expected, tolerance):
    """Absolute for small values, and relative for large ones."""
    assert np.shape(actual) == np.shape(expected)
    assert np.max(np.abs(np.asarray(actual) - expected) / np.maximum(1, np.abs(expected))) <= tolerance


def unusual(name):
    """An activation with none of its default parameters."""
    chosen = {"encog_ramp": (0.8, -0.4, 2, -1), "encog_step": (0.2, -1, 2), "encog_competitive": (2,)}
    return with_parameters(name, chosen.get(name, (0.7, 0.3)))


EVERY_ACTIVATION = [unusual(name) for name in NAMES]
ELEMENTWISE = [activation for activation in EVERY_ACTIVATION if not needs_row(activation)]
assert len(EVERY_ACTIVATION) == len(FORMULAS) - 1


def wired(sizes, activations="tanh", *, biases=None, shortcut=False, context=None, missing=0.0, seed=0):
    random = np.random.default_rng(seed)
    listed = activations if isinstance(activations, list) else [activations] * (len(sizes) - 1)
    layers = tuple(eg.Activation(layer) if isinstance(layer, str) else layer for layer in listed)
    wiring = Wiring(biases or Wiring.usual(len(sizes), shortcut).biases, shortcut, context)
    topology = Topology(tuple(sizes), layers, wiring)
    topology = topology.lacking(random.random(topology.weight_count) < missing)
    return network_of(topology, random.normal(0, 0.6, topology.weight_count))


_FANNS = [eg.Activation(name, steepness=0.4 + code / 20) for code, name in enumerate(FANN)]
_WINNERS = unusual("encog_competitive")
ODD_NETWORKS = {
    "sparse": lambda seed=0: wired([3, 9, 2], ["tanh", "linear"], missing=0.4),
    "shortcut": lambda seed=0: wired([3, 4, 1, 2, 2], shortcut=True, seed=seed),
    "sparse_shortcut": lambda seed=0: wired([3, 4, 3, 2], ["sigmoid", "sin", "tanh"], shortcut=True, missing=0.3),
    "biases": lambda seed=0: wired([3, 4, 3, 2], ["tanh", "softmax", "softmax"], biases=(-0.5, None, 2, 1), seed=seed),
    "per_neuron": lambda seed=0: wired([3, 20, 2], [PerNeuron(_FANNS), PerNeuron(_FANNS[3:6:2])], seed=seed),
    "competitive": lambda seed=0: wired([3, 5, 4, 2], ["sigmoid", _WINNERS, "linear"], seed=seed + 1),
    "elman": lambda seed=0: wired([3, 4, 2], context=Context((4, 0, 0), (0, 11, 0), (0, 4, 0), (0.1, -0.2, 0.3, 0.4))),
    "jordan": lambda seed=0: wired([3, 4, 2], context=Context((0, 2, 0), (7, 0, 0), (2, 0, 0), (0.5, -0.5)), seed=seed),
}


def run_in_fann(path, x, scaled=False):
    library, floats = ctypes.CDLL(FANN_LIBRARY), ctypes.POINTER(ctypes.c_float)
    library.fann_create_from_file.restype, library.fann_run.restype = ctypes.c_void_p, floats
    net = ctypes.c_void_p(library.fann_create_from_file(bytes(path)))
    assert net.value
    outputs = []
    for row in np.array(x, np.float32, order="C"):
        if scaled:
            library.fann_scale_input(net, row.ctypes.data_as(floats))
        found = library.fann_run(net, row.ctypes.data_as(floats))
        if scaled:
            library.fann_descale_output(net, found)
        outputs.append(found[: library.fann_get_num_output(net)])
    library.fann_destroy(net)
    return np.array(outputs)


def read_in_fann(path):
    """Let FANN read a data file and write it again."""
    library = ctypes.CDLL(FANN_LIBRARY)
    library.fann_read_train_from_file.restype = ctypes.c_void_p
    data = ctypes.c_void_p(library.fann_read_train_from_file(bytes(path)))
    assert data.value
    assert library.fann_save_train(data, bytes(path)) == 0
    library.fann_destroy_train(data)
