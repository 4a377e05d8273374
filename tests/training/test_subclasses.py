"""A subclass whose code a kernel would ignore is refused on every device. One that only chooses settings trains."""

from dataclasses import dataclass

import numpy as np
import pytest
from cases import regression
from numpy.testing import assert_array_equal

import encogpy as eg


def subclass(parent, name):
    return type("Mine", (parent,), {name: lambda *_: 0})


def trained(net=None, data=None, **options):
    net = net or regression()[0]
    eg.Trainer(net, data or regression()[1], **{"device": "numpy", **options}).iterate(3)
    return net.weights


@pytest.mark.parametrize("device", ["numpy", "auto"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("measure", {"loss": subclass(eg.Huber, "measure")()}),
        ("__call__", {"loss": subclass(eg.Quantile, "__call__")(0.5)}),
        ("delta", {"loss": type("Mine", (eg.Huber,), {"delta": 5.0})()}),
        ("step", {"method": subclass(eg.Adam, "step")()}),
        ("step", {"method": subclass(eg.LevenbergMarquardt, "step")()}),
        ("factor_at", {"method": eg.Adam(schedule=subclass(eg.Cosine, "factor_at")(5))}),
        ("predict", {"net": subclass(eg.FlatNetwork, "predict")(regression()[0].sizes)}),
        ("__getitem__", {"data": subclass(eg.Dataset, "__getitem__")(regression()[1].x, regression()[1].y)}),
    ],
)
def test_a_trainer_refuses_an_override_by_name(name, options, device):
    with pytest.raises(eg.OptionError, match=f"Mine is a subclass of .* defines {name}"):
        trained(device=device, **options)


def test_networks_prediction_and_fit_refuse_one_too():
    x = np.random.default_rng(0).normal(size=(40, 2))
    ensemble = subclass(eg.Ensemble, "predict")([eg.FlatNetwork([2, 1])])
    for use in (
        lambda: eg.FlatNetwork([2, 3, 1], activation=subclass(eg.Activation, "value")("relu")),
        lambda: eg.FlatNetwork([2, 3, 1], embedding=subclass(eg.Embedding, "transform")(x)),
        lambda: eg.predict(ensemble, x, "numpy"),
        lambda: eg.fit(
            {"x": x[:, 0], "y": x[:, 1]}, "y", loss=subclass(eg.Huber, "measure")(), device="numpy", verbose=False
        ),
    ):
        with pytest.raises(eg.OptionError, match="Mine is a subclass"):
            use()


def test_mixins_and_new_settings_are_seen():
    class Lopsided:
        def measure(self, values, targets): ...

    @dataclass(frozen=True, kw_only=True)
    class Clipped(eg.Adam):
        clip: float

    with pytest.raises(eg.OptionError, match="defines measure"):
        trained(loss=type("Mixed", (Lopsided, eg.Huber), {})())
    with pytest.raises(eg.OptionError, match="defines clip"):
        trained(method=Clipped(clip=1.0))


def test_a_subclass_may_choose_settings_and_a_network_may_add_methods():
    @dataclass(frozen=True)
    class Narrow(eg.Huber):
        delta: float = 0.1

    class Fast(eg.Adam):
        def __init__(self):
            super().__init__(0.1)

    net = regression()[0]
    described = subclass(eg.FlatNetwork, "describe")(
        net.sizes, activation=net.activations[:-1], output=net.activations[-1], weights=net.weights
    )
    assert_array_equal(
        trained(described, loss=Narrow(), method=Fast()), trained(loss=eg.Huber(0.1), method=eg.Adam(0.1))
    )
