"""Dropout in each engine, against NumPy's masks."""

import numpy as np
import pytest
from cases import Case, assert_close
from places import HALF, NARROW, SIMULATED, swept_places

import encogpy as eg
from encogpy.nn.ensemble import weights_of

DROPPING = [place for place in NARROW if "general" not in place.id]
ROWS = 22 if SIMULATED else 300


def changes(case, place, precision="float32", edit=lambda net, data: data):
    """What two epochs do to the weights of two members, on the place and in NumPy."""
    net, data = case.build(precision=precision)
    data = edit(net, data)
    options = {"method": eg.Backprop(0.02, 0), "batch_size": case.rows // 2, "dropout": (0.3, 0.6), "seed": 1}
    for where in (place | {"precision": precision}, {"device": "numpy"}):
        trainer = eg.EnsembleTrainer([net.copy(), net.copy()], data, **options, **where)
        before = trainer.evaluate()[0]
        trainer.iterate(2)
        yield before, weights_of(trainer._model) - net.weights


def assert_agree(ours, exact, tolerance):
    for actual, expected in zip(ours, exact, strict=True):
        assert_close(actual, expected, tolerance)


@pytest.mark.simulated
@pytest.mark.parametrize("place", swept_places(DROPPING, "layered"))
def test_steps_match_numpy_even_where_an_output_is_zero(place):
    """A dropped output is told from a true zero by its sign. Tanh has its steepest slope there."""

    def with_zero_sums(net, data):
        net.topology.layers[0].matrix(net.weights)[:, -1] = 0
        return eg.Dataset(
            np.where(np.arange(ROWS)[:, None] % 2, data.x, -0.0), data.y, sample_weight=data.sample_weight
        )

    case = Case((5, 19, 7, 9, 2), ["tanh", "silu", "relu"], rows=ROWS)
    assert_agree(*changes(case, place, edit=with_zero_sums), 2e-5)


@pytest.mark.sweep
@pytest.mark.parametrize("place", [place for place in DROPPING if "tensor" not in place.id])
def test_in_float64_for_a_classifier(place):
    assert_agree(*changes(Case((5, 19, 7, 3), ["sigmoid", "gelu"], "softmax", rows=ROWS), place, "float64"), 1e-11)


@pytest.mark.parametrize("place", HALF)
@pytest.mark.parametrize("outputs", [3, 4])
def test_in_half(outputs, place):
    case = Case((20, 40, 24, 17, outputs), ["tanh", "silu", "relu"], rows=4000)
    assert_agree(*changes(case, place, "half"), 1e-2)


@pytest.mark.parametrize("place", [place for place in DROPPING if "fused" in place.id])
def test_the_fused_engines_leave_a_hidden_softmax_to_others(place):
    with pytest.raises(eg.OptionError, match="dropout on a softmax layer"):
        eg.Trainer(*Case((3, 4, 2), "softmax").build(), method="adam", dropout=0.1, **place)
