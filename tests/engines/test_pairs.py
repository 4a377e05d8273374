"""Which engine has which feature, and every pair of features on "auto": right against float64, or refused by name."""

import os
import re
import warnings
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pytest
from cases import TOLERANCES, assert_close
from conftest import ROOT
from mock_devices import instead_of_building, mock_device
from places import needs_opencl, on_every_opencl_device

import encogpy as eg
from encogpy.engines import select
from encogpy.nn.activations import PerNeuron
from encogpy.nn.encog.wiring import Wiring
from encogpy.nn.features import Feature
from encogpy.nn.losses.distributions import Gaussian
from encogpy.nn.network import made_monotonic, network_of, topology_of
from encogpy.nn.topology import Monotonicity

INPUTS, ROWS = 3, 150


@dataclass(frozen=True)
class Problem:
    hidden: tuple = (6,)
    first_activation: str = "tanh"
    wiring: str = "plain"
    # The count of outputs, their activation, the loss, and the count of targets.
    head: tuple = (2, "linear", None, 2)
    precision: str = "float32"
    batch_size: int | None = None
    dropout: float = 0.0
    members: int = 1
    has_other_bias: bool = False
    has_embedding: bool = False
    has_row_weights: bool = False
    lacks_links: bool = False
    lacks_targets: bool = False
    is_monotonic: bool = False
    is_streamed: bool = False


# For each feature: the words by which a refusal may name it, and what it changes in the problem.
FEATURES = {
    Feature.CONTEXT: ("context|Elman", {"wiring": "elman"}),
    Feature.SHORTCUT: ("shortcut", {"wiring": "shortcut"}),
    Feature.OTHER_BIAS: ("bias", {"has_other_bias": True}),
    Feature.PER_NEURON: ("each neuron", {"first_activation": "per_neuron"}),
    Feature.COMPETITIVE: ("competitive", {"first_activation": "encog_competitive"}),
    Feature.ENCODER: ("embedding|encoder", {"has_embedding": True}),
    Feature.DROPOUT: ("dropout", {"dropout": 0.25}),
    Feature.ROW_LOSS: ("whole rows", {"head": (4, "linear", Gaussian(), 2)}),
    Feature.EXTRA_TARGETS: ("more targets", {"head": (2, "linear", lambda p, y: y[2] * (p - y[:2]) ** 2, 3)}),
    Feature.LARGE_ROW_LOSS: ("over 1,024 outputs", {"head": (1026, "linear", Gaussian(), 513)}),
    Feature.IMAGE_LOSS: ("image|whole rows", {"head": (9, "sigmoid", eg.MSSSIM((3, 3), sigmas=[0.5]), 9)}),
    "a softmax output": ("softmax|whole rows", {"head": (2, "softmax", None, 2)}),
    "a hidden softmax": ("softmax", {"first_activation": "softmax"}),
    "two layers of 300": ("wide", {"hidden": (300, 300)}),
    "32 layers": ("layers", {"hidden": (6,) * 31}),
    "half precision": ("half", {"precision": "half"}),
    "float64": ("float64", {"precision": "float64"}),
    "streamed rows": ("stream", {"is_streamed": True}),
    "mini-batches": ("batch_size", {"batch_size": 64}),
    "ensembles": ("ensemble", {"members": 3}),
    "row weights": ("sample_weight", {"has_row_weights": True}),
    "missing links": ("links", {"lacks_links": True}),
    "missing targets": ("rows of targets", {"lacks_targets": True}),
    "monotonic constraints": ("monotonic", {"is_monotonic": True}),
}
# These share their kernels with other tests, or need none.
USUAL = [
    (Feature.ENCODER, Feature.DROPOUT),
    (Feature.SHORTCUT, "streamed rows"),
    (Feature.SHORTCUT, Feature.DROPOUT),
    ("mini-batches", "missing targets"),
]


def pairs():
    """Two features that set the same thing, such as two losses, are no pair."""
    for pair in combinations(FEATURES, 2):
        if FEATURES[pair[0]][1].keys().isdisjoint(FEATURES[pair[1]][1]):
            name = "+".join(getattr(feature, "name", feature).lower().replace(" ", "_") for feature in pair)
            yield pytest.param(*pair, id=name, marks=() if pair in USUAL else pytest.mark.sweep)


def data_for(problem):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(ROWS, INPUTS)), random.random((ROWS, problem.head[3]))
    if problem.head[1] == "softmax":
        y = np.eye(2)[(x[:, 0] > 0.5) * 1]
    if problem.lacks_targets:
        y[::4, 0] = y[::7, -1] = np.nan
    weights = np.arange(ROWS) % 3 if problem.has_row_weights else None
    return eg.Dataset(x, y, sample_weight=weights, allow_gaps=problem.lacks_targets)


def network_for(problem, x, seed):
    sizes = [INPUTS, *problem.hidden, problem.head[0]]
    first = problem.first_activation
    if first == "per_neuron":
        first = PerNeuron([eg.Activation("tanh"), eg.Activation("sigmoid")] * (sizes[1] // 2))
    net = eg.FlatNetwork(
        sizes,
        activation=[first, *["tanh"] * (len(sizes) - 3)],
        output=problem.head[1],
        seed=seed,
        context="elman" if problem.wiring == "elman" else None,
        embedding=eg.Embedding(x, ramps=4, waves=0 if problem.is_monotonic else 2) if problem.has_embedding else None,
    )
    topology, random = topology_of(net), np.random.default_rng(seed)
    wiring = Wiring.usual(len(sizes), shortcut=True) if problem.wiring == "shortcut" else topology.wiring
    if problem.has_other_bias:
        wiring = replace(wiring, biases=(-0.5, *wiring.biases[1:]))
    topology = replace(topology, wiring=wiring)
    if problem.lacks_links:
        topology = topology.lacking(np.arange(topology.weight_count) % 7 == 3)
    fits = topology.weight_count == net.weights.size
    weights = net.weights if fits else random.normal(0, sum(sizes[:-1]) ** -0.5, topology.weight_count)
    # Biases start at 0, where a mistake about them would not show.
    net = network_of(topology, weights + random.normal(0, 0.02, len(weights)))
    directions = Monotonicity((1, 0, -1), tuple(np.resize([1, -1], sizes[-1]).tolist()))
    return made_monotonic(net, directions) if problem.is_monotonic else net


def trainer_for(problem, **place):
    data = data_for(problem)
    return eg.EnsembleTrainer(
        [network_for(problem, data.x, seed) for seed in range(problem.members)],
        data,
        precision=problem.precision,
        loss=problem.head[2],
        method=eg.Backprop(0),
        batch_size=problem.batch_size,
        dropout=problem.dropout,
        seed=0,
        **place,
    )


def run(problem, device, rate=None):
    """Return the trainer; the outputs, losses and gradients; and what two iterations do to the weights."""
    trainer = trainer_for(problem, device=device)
    start = np.array([net.weights for net in trainer.nets])
    outputs = eg.predict(trainer.ensemble, data_for(problem).x, device, precision=problem.precision)
    losses, gradients = trainer.evaluate()
    trainer.learning_rate = rate or 0.005 / np.abs(gradients).max()
    trainer.iterate(2)
    return trainer, [outputs, losses, gradients], np.array([net.weights for net in trainer.nets]) - start


def starve(monkeypatch):
    """Leave too little memory for the rows to stay on the device."""
    monkeypatch.setattr(select, "with_budget", lambda job, _: replace(job, memory_budget=16 * ROWS))


def takes(engine, device, problem):
    try:
        with warnings.catch_warnings(action="ignore", category=eg.EncogWarning), pytest.MonkeyPatch.context() as patch:
            if problem.is_streamed:
                starve(patch)
            trainer = trainer_for(problem, device=device, engine=engine)
    except eg.OptionError:
        return False
    return problem.precision != "half" or trainer.precision == "half"


def column_of(engine):
    """Set each feature up on an engine, on a device that it serves. No kernel is built."""
    for model in ("H100", "AVX2", "numpy"):
        with pytest.MonkeyPatch.context() as patch:
            instead_of_building(patch, lambda *_: None)
            device = eg.devices()[-1] if model == "numpy" else mock_device(patch, model)
            if engine.serves(device):
                return [takes(engine.name, device, Problem(**changes)) for _, changes in FEATURES.values()]
    raise AssertionError(f"{engine.name} serves no device")


@needs_opencl
def test_the_manual_has_the_table_of_features_by_engine():
    plain = (engine for engine in select.ENGINES.values() if engine.name != "jets")
    engines = sorted(plain, key=lambda engine: (engine.name == "numpy", engine.name))
    rows = [["Feature", *(f"`{engine.name}`" for engine in engines)]]
    for feature, *cells in zip(FEATURES, *map(column_of, engines), strict=True):
        rows.append([feature, *("yes" if cell else "no" for cell in cells)])
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    table = "".join([lines[0], "|---" * len(rows[0]) + "|\n", *lines[1:]])

    page = ROOT / "docs" / "devices.md"
    current, count = re.subn(
        r"^\| Feature \|.*\n(\|.*\n)*", table, page.read_text(encoding="utf-8"), flags=re.MULTILINE
    )
    assert count == 1
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(current, encoding="utf-8")
    assert page.read_text(encoding="utf-8") == current, "Run this test with UPDATE_DOCS=1 to rewrite the table."


def test_every_feature_that_an_engine_may_decline_is_paired():
    # No trainer asks for the gradient by the inputs. test_layered.py pairs it with the others.
    # A loss on derivatives has an engine to itself, and its own tests of what goes with it.
    assert set(Feature) - {Feature.INPUT_GRADIENT, Feature.DERIVATIVES} <= set(FEATURES)


@on_every_opencl_device
@pytest.mark.parametrize(("first", "second"), list(pairs()))
def test_a_pair_is_right_or_refused_by_name(first, second, device, monkeypatch):
    (first_words, first_changes), (second_words, second_changes) = FEATURES[first], FEATURES[second]
    problem = Problem(**first_changes, **second_changes)
    if problem.is_streamed:
        starve(monkeypatch)
    refusal = None
    with warnings.catch_warnings(record=True, action="always") as shown:
        try:
            trainer, found, change = run(problem, device)
        except (eg.OptionError, eg.DataError) as error:
            refusal = str(error)
    if refusal:
        assert re.search(f"{first_words}|{second_words}", refusal)
        return

    assert trainer.precision == problem.precision or problem.precision == "half"
    assert bool(shown) >= (trainer.precision != problem.precision)
    assert all(str(warning.message).startswith("Running in float32") for warning in shown)
    assert trainer._recovery.streams == problem.is_streamed
    _, expected, expected_change = run(replace(problem, precision="float64"), "numpy", np.max(trainer.learning_rate))
    # Rounding adds up over the layers.
    tolerance = TOLERANCES[problem.precision] * max(1, len(problem.hidden) / 4)
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual, wanted, tolerance)
    # The change is a hundredth of the weights, so their rounding weighs more in it.
    assert_close(change, expected_change, min(100 * tolerance, 0.03))
