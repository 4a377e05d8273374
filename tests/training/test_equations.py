"""Trainers with equations and with gradients in their data: what they learn, keep and refuse."""

import pickle

import h5py
import numpy as np
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from places import on_each_device

import encogpy as eg

TIMES = np.linspace(0, 1, 40)
DECAYING = eg.Dataset(TIMES[::8], np.exp(-1.5 * TIMES[::8]))


def decay(points=TIMES, **options):
    return eg.Equation(lambda t, u, p: u.d(0) + p["rate"] * u, points, parameters={"rate": 0.0}, **options)


def trainer_for(equations, data=DECAYING, sizes=(1, 8, 1), activation="tanh", **options):
    net = eg.FlatNetwork(sizes, activation=activation, seed=0)
    options = {"method": "lm", "precision": "float64", "device": "numpy", "seed": 0, **options}
    return eg.Trainer(net, data, equations=equations, **options)


@on_each_device
def test_a_point_at_which_an_equation_is_singular_is_named(device):
    radial = eg.Equation(lambda r, u: u.d(0) / (r - 0.25), [1.0, 0.25, 0.5], name="radial")
    trainer = trainer_for([decay(), radial], device=device)
    for call in (trainer.evaluate, trainer.iterate):
        with pytest.raises(eg.DivergenceError, match=r"'radial' is not finite at the point \(0.25\)"):
            call()
    trainer.set_points(radial, [1.0, 0.5])
    assert np.isfinite(trainer.iterate())


@on_each_device
def test_an_unknown_coefficient_is_found_from_exact_data(device):
    trainer = trainer_for(decay(name="decay"), device=device)
    result = trainer.fit(60)
    assert trainer.parameters["rate"] == pytest.approx(1.5, rel=1e-4)
    assert_close(trainer.net.predict(TIMES[:, None])[:, 0], np.exp(-1.5 * TIMES), 1e-4)
    assert list(trainer.losses) == ["data", "decay"]
    assert sum(trainer.losses.values()) == pytest.approx(result.loss, rel=1e-4)


def test_a_system_with_no_data_and_conditions_as_equations():
    swing = eg.Equation(lambda t, u: [u[0].d(0) - u[1], u[1].d(0) + u[0]], 3 * TIMES)
    start = eg.Equation(lambda t, u: [u[0], u[0].d(0) - 1], [0])
    trainer = trainer_for([swing, start], None, (1, 10, 2))
    trainer.iterate(60)
    assert_close(trainer.net.predict(3 * TIMES[:, None]), np.column_stack([np.sin(3 * TIMES), np.cos(3 * TIMES)]), 1e-4)
    assert trainer.residuals(swing).shape == (40, 2)


def test_gradients_cut_a_surrogates_error():
    def simulate(x):
        return np.sin(x[:, 0] + x[:, 1]) + np.exp(x[:, 2] / 2) * x[:, 3]

    x, unseen = (np.random.default_rng(count).uniform(-1, 1, (count, 4)) for count in (25, 500))
    slopes = np.column_stack([simulate(x + 1e-20j * unit).imag / 1e-20 for unit in np.eye(4)])
    slopes[::5, 1] = np.nan
    errors = []
    for dy_dx in (None, slopes):
        trainer = trainer_for([], eg.Dataset(x, simulate(x), dy_dx=dy_dx), (4, 14, 1))
        trainer.iterate(60)
        errors.append(np.std(trainer.net.predict(unseen)[:, 0] - simulate(unseen)))
    assert errors[1] < errors[0] / 5


def test_geodesic_steps_fit_exact_data_more_closely_and_resume(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    data = eg.Dataset(x, np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1]))
    plain, bent = (trainer_for([], data, (2, 8, 8, 1), method=eg.LevenbergMarquardt(geodesic=g)) for g in (False, True))
    assert bent.evaluate()[0] == pytest.approx(plain.evaluate()[0])
    assert bent.iterate(80) < plain.iterate(80) / 3
    bent.save(tmp_path / "run.h5")
    assert eg.Trainer.resume(tmp_path / "run.h5", data, device="numpy").iterate(2) == bent.iterate(2)


def test_fit_takes_geodesic_steps():
    table = {"t": TIMES, "u": 50 + np.sin(3 * TIMES)}
    options = {"hidden": 6, "ensemble": 2, "iterations": 40, "device": "numpy", "verbose": False}
    assert eg.fit(table, "u", method=eg.LevenbergMarquardt(geodesic=True), **options).scores["r2"] > 0.99


def test_an_ensemble_learns_gradients_as_its_members_do_alone():
    data = eg.Dataset(TIMES, np.sin(TIMES), dy_dx=np.cos(TIMES))
    nets, alone = ([eg.FlatNetwork([1, 5, 1], seed=seed) for seed in range(2)] for _ in range(2))
    eg.EnsembleTrainer(nets, data, method="lm", precision="float64").iterate(3)
    for net, other in zip(nets, alone, strict=True):
        eg.Trainer(other, data, method="lm", device="numpy").iterate(3)
        assert_close(net.weights, other.weights, 1e-6)


@on_each_device
@pytest.mark.parametrize("options", [{}, {"method": "adam", "batch_size": 16}], ids=str)
def test_a_checkpoint_resumes_with_new_points_and_parameters(options, device, tmp_path):
    trainer = trainer_for([decay(weight=0.5, name="<decay>")], device=device, **options)
    trainer.iterate(3)
    drawn = trainer.redraw("<decay>", np.linspace(0, 1, 900))
    trainer.iterate(2)
    trainer.save(tmp_path / "run.h5")
    resumed = eg.Trainer.resume(tmp_path / "run.h5", DECAYING, device=device)
    assert resumed.parameters == trainer.parameters != {"rate": 0}
    assert_array_equal(resumed.residuals("<decay>"), trainer.residuals(0, drawn))
    assert_array_equal(*(each.redraw(0, np.linspace(0, 1, 99)) for each in (trainer, resumed)))
    assert resumed.iterate(3) == trainer.iterate(3)
    assert resumed.parameters == trainer.parameters
    assert eg.load(tmp_path / "run.h5").sizes == trainer.net.sizes
    with pytest.raises(eg.DataError, match="trained on 5 rows"):
        eg.Trainer.resume(tmp_path / "run.h5", DECAYING.take(slice(3)))


def test_a_run_with_no_data_resumes(tmp_path):
    trainer = trainer_for(eg.Equation(lambda t, u: u.d(0) - t, TIMES), None)
    trainer.iterate(2)
    trainer.save(tmp_path / "run.h5")
    assert eg.Trainer.resume(tmp_path / "run.h5", None, device="numpy").iterate(2) == trainer.iterate(2)


@on_each_device
def test_the_best_weights_come_with_their_parameters(device, tmp_path):
    trainer, seen = trainer_for(decay(), method=eg.Adam(0.1), device=device), []
    unlike = eg.Dataset(TIMES, np.exp(-0.5 * TIMES))
    result = trainer.fit(
        60,
        validation=unlike,
        checkpoint=tmp_path / "run.h5",
        callback=lambda _: seen.append(trainer.parameters["rate"]),
    )
    best = int(np.argmin(result.history["validation_loss"]))
    assert best < len(seen) - 1
    assert trainer.parameters["rate"] == seen[best]
    assert result.validation_loss == pytest.approx(np.mean((trainer.net.predict(unlike.x)[:, 0] - unlike.y) ** 2))
    eg.Trainer.resume(tmp_path / "run.h5", DECAYING, device=device).iterate()


def test_new_points_are_drawn_where_the_residuals_are_large():
    trainer = trainer_for(eg.Equation(lambda t, u: u + 1e6 * (t > 0.9), np.linspace(0, 1, 1000)))
    drawn = trainer.redraw(0, np.linspace(0, 1, 100_000))
    # A tenth of the candidates have a chance of 11, and the others of 1.
    assert np.mean(drawn > 0.9) == pytest.approx(0.55, abs=0.05)
    assert len(np.unique(drawn)) == 1000


def test_new_points_new_rows_and_edits_all_count():
    trainer, other = trainer_for(decay(), method="adam"), eg.Dataset([0.5], [3])
    trainer.iterate(5)
    trainer.set_points(0, [0.25, 0.75])
    trainer.iterate(data=other)
    trainer.net.weights[:] = 0
    trainer.net.layers[-1].biases[:] = 2
    assert trainer.losses == pytest.approx({"data": 1, "equation 0": (2 * trainer.parameters["rate"]) ** 2})
    assert_close(trainer.residuals(0), np.full((2, 1), 2 * trainer.parameters["rate"]), 1e-12)
    with pytest.raises(eg.DataError, match="2 columns"):
        trainer.set_points(0, np.ones((3, 2)))
    assert len(trainer.residuals(0)) == 2


def test_gradients_are_kept_in_files_pickles_and_parts(tmp_path):
    slopes = np.where(TIMES < 0.5, np.nan, TIMES)
    data = eg.Dataset(TIMES, TIMES, dy_dx=slopes)
    for suffix in ("h5", "npz"):
        eg.save_data(data, tmp_path / f"data.{suffix}")
        assert_array_equal(eg.load_data(tmp_path / f"data.{suffix}").dy_dx, slopes[:, None, None])
    assert_array_equal(pickle.loads(pickle.dumps(data)).dy_dx, data.dy_dx)
    assert_array_equal(data.take([39, 0]).dy_dx.ravel(), [1, np.nan])
    for name in ("data.csv", "data.egb"):
        with pytest.raises(eg.EncogError):
            eg.save_data(data, tmp_path / name)
    with pytest.raises(eg.DataError, match="dy_dx"):
        eg.fit(tmp_path / "data.h5", verbose=False)


@pytest.mark.parametrize(
    ("residual", "options", "message"),
    [
        (lambda t, u: u.d(0, 0), {"activation": "relu"}, "relu has a kink"),
        (lambda t, u: u.d(0, 0), {"activation": lambda z: np.abs(z)}, "has a kink"),
        (lambda t, u: u.d(0), {"activation": "softmax"}, "activation softmax"),
        (lambda t, u: u.d(0, 0).d(0), {}, "third derivative"),
        (lambda t, u: u.d(1), {}, "by input 1"),
        (lambda t, u: u.d("t"), {}, "no index"),
        (lambda t, u: t - 1, {}, "does not use"),
        (lambda t, u: None, {}, "residual"),
        (lambda t, u: u if u > 0 else t, {}, "np.where"),
        (lambda t, u, p: u - p["c"], {}, "parameter 'c'"),
        (lambda t, u: u - np.random.default_rng().normal(), {}, "random"),
        (lambda t, u: u, {"method": "adam", "dropout": 0.1}, "dropout"),
        (lambda t, u: u, {"method": eg.LevenbergMarquardt(bayesian=True)}, "Bayesian"),
        (lambda t, u: u, {"device": "cpu", "engine": "fused_cpu"}, "derivatives"),
    ],
)
def test_what_cannot_be_trained_is_refused_by_name(residual, options, message):
    with pytest.raises(eg.OptionError, match=message):
        trainer_for(eg.Equation(residual, TIMES), **options)


def test_relu_has_a_first_derivative():
    trainer = trainer_for(eg.Equation(lambda t, u: u.d(0), TIMES + 0.01), activation="relu")
    assert_close(trainer.residuals(0), trainer.net.jacobian(TIMES[:, None] + 0.01)[:, 0], 1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: eg.Dataset(np.ones((3, 2)), np.ones((3, 3)), dy_dx=np.ones((3, 2, 3))), "rows by outputs by inputs"),
        (lambda: eg.Dataset([1], [1], dy_dx=[np.inf]), "dy_dx"),
        (lambda: decay([]), "points"),
        (lambda: decay([np.nan]), "points"),
        (lambda: trainer_for(decay(np.ones((4, 2)))), "2 columns"),
        (lambda: trainer_for(decay()).redraw(0, [0.5]), "at least as many"),
        (lambda: trainer_for([]).iterate(data=eg.Dataset([1], [1], dy_dx=[1])), "dy_dx"),
        (lambda: trainer_for([], None), "Dataset"),
        (lambda: trainer_for([lambda t, u: u]), "Expected an Equation"),
        (lambda: trainer_for(decay()).residuals(decay()), "no such equation"),
        (lambda: trainer_for([decay(name="data")]), "name of its own"),
    ],
)
def test_bad_input_gets_a_typed_error(make, message):
    with pytest.raises(eg.EncogError, match=message):
        make()


def test_a_damaged_equation_is_refused_or_harmless(tmp_path):
    trainer, path = trainer_for(decay(), method="adam"), tmp_path / "run.h5"
    random, refused = np.random.default_rng(0), 0
    for _ in range(40):
        trainer.save(path)
        with h5py.File(path, "r+") as file:
            array = file[f"trainer/equations/0/graph/{random.choice(['table', 'numbers'])}"]
            values = array[()]
            values.flat[random.integers(values.size)] = random.choice([-1, 0, 1, 2, 5, 7, 10**9])
            array[()] = values
        try:
            eg.Trainer.resume(path, DECAYING, device="numpy").evaluate()
        except eg.EncogError:
            refused += 1
    assert refused > 15
