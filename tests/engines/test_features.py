"""An engine runs what a job needs, or declines it by name. A new loss is added as docs/architecture.md says."""

import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from cases import Case, assert_close, assert_matches_float64
from conftest import DATA
from places import OPENCL, OPENCL_DEVICES, needs_opencl, on_half_engines, on_opencl_engines, sweeping

import encogpy as eg
from encogpy.nn.losses.loss import Loss
from encogpy.runtime import programs

KERNEL = """
INLINE vreal loss_projection(const vreal *x, const vreal *targets, real4 p, vreal *derivatives) {
    vreal error = 0;
    for (int j = 0; j < LOSS_OUTPUTS; j++) error += (j + 1) * x[j] - (j < p.x ? targets[j] : (vreal)0);
    for (int j = 0; j < LOSS_OUTPUTS; j++) derivatives[j] = R(2.0) * (j + 1) * error;
    return error * error;
}
"""


@dataclass(frozen=True)
class Projection(Loss):
    """(Σ (j + 1)·output j - Σ targets)², which no part of a row can compute, and which minds the order."""

    __module__ = Loss.__module__  # A loss from outside the package is refused.
    name = kernel = "projection"
    needs_row = True
    targets: float

    def target_width(self, outputs):
        return int(self.targets)

    def measure(self, values, targets):
        factors = np.arange(1, values.shape[1] + 1)
        error = (values @ factors - targets.sum(axis=1))[:, None]
        return error**2, 2 * factors * error


class ProjectionOfSums(Projection):
    __module__ = Loss.__module__
    from_sums = True


@pytest.fixture(autouse=True)
def kernels(tmp_path, monkeypatch):
    folder = shutil.copytree(programs.kernel_folder(), tmp_path / "cl")
    losses = folder / "nn" / "losses.cl"
    losses.write_text(losses.read_text() + KERNEL)
    monkeypatch.setattr(programs, "kernel_folder", lambda: folder)


def problem(output, targets, outputs=19, rows=37):
    net, data = Case((3, 5, outputs), output=output, rows=rows, weighted=True).build()
    return net, eg.Dataset(data.x, np.resize(data.y, (rows, targets)), sample_weight=data.sample_weight)


@pytest.mark.parametrize("output", ["silu", "softmax"])
def test_the_reference_matches_finite_differences(output):
    net, data = problem(output, 2)
    trainer = eg.Trainer(net, data, loss=Projection(2.0), device="numpy")
    gradient, direction = trainer.evaluate()[1], np.random.default_rng(0).normal(0, 1e-6, net.weights.size)
    net.weights += direction
    above = trainer.evaluate()[0]
    net.weights -= 2 * direction
    assert_close((above - trainer.evaluate()[0]) / 2, gradient @ direction, 1e-7)


@sweeping(OPENCL, "fused_cpu", "layered")
@pytest.mark.parametrize(
    ("output", "loss"),
    [
        pytest.param("sigmoid", Projection(19.0), marks=pytest.mark.simulated),
        pytest.param("softmax", Projection(1.0), marks=pytest.mark.sweep),
        pytest.param("silu", Projection(2.0), marks=pytest.mark.sweep),
        pytest.param("tanh", ProjectionOfSums(19.0), marks=pytest.mark.sweep),
    ],
    ids=str,
)
def test_a_loss_of_whole_rows_is_right(output, loss, place):
    assert_matches_float64(*problem(output, int(loss.targets)), place, loss=loss, slices=[(0, None), (3, 20)])


@needs_opencl
def test_a_loss_of_whole_rows_is_right_on_any_wiring():
    net = eg.load(DATA / "fann" / "shortcut.net")
    x = np.random.default_rng(0).normal(size=(30, net.sizes[0]))
    assert_matches_float64(net, eg.Dataset(x, x[:, 0]), {"device": OPENCL_DEVICES[0]}, loss=Projection(1.0))


@on_half_engines
def test_in_half_precision_it_is_right_or_declined(place):
    arguments, options = (*problem("sigmoid", 19, rows=500), place), {"loss": Projection(19.0), "precision": "half"}
    if place["engine"] == "fused_tensor":
        with pytest.raises(eg.OptionError, match="fused_tensor engine does not support a loss of whole rows"):
            assert_matches_float64(*arguments, **options)
    else:
        assert assert_matches_float64(*arguments, **options).precision == "half"


@on_opencl_engines
@pytest.mark.parametrize(("outputs", "targets"), [(2, 1025), (1025, 1)])
def test_what_no_kernel_can_hold_is_declined_by_name(outputs, targets, place):
    arguments, loss = problem("linear", targets, outputs), Projection(float(targets))
    for where in (place, {"device": place["device"]}):
        with pytest.raises(eg.OptionError, match="does not support a loss of whole rows with over 1,024 outputs"):
            eg.Trainer(*arguments, loss=loss, **where)
    with pytest.warns(eg.EncogWarning, match="Running on numpy"):
        assert eg.Trainer(*arguments, loss=loss).evaluate()[0] > 0


def test_targets_of_another_width_than_the_losss_are_refused():
    with pytest.raises(eg.DataError, match="y has 19 columns, but the 3-5-19 network takes 2 under the loss"):
        eg.Trainer(*problem("linear", 19), loss=Projection(2.0), device="numpy")
