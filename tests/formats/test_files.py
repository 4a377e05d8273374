"""Models, checkpoints and data sets on disk."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
from cases import RULES, assert_close, regression, swept
from conftest import DATA
from numpy.testing import assert_array_equal
from places import NUMPY, OPENCL, on_all_devices, on_all_engines, sweeping

import encogpy as eg
from encogpy.formats.hdf5.migrate.command_line import keywords_of
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.columns.target_encoding import TargetEncodedColumn

STORED = DATA / "format-1"


@pytest.fixture
def checkpoint(tmp_path):
    trainer = eg.Trainer(*regression(), device="numpy", method="adam", batch_size=16, seed=1)
    trainer.iterate(2)
    trainer.save(tmp_path / "run.h5")
    return tmp_path / "run.h5"


@pytest.mark.parametrize("name", ["model.h5", "MODÈLE 1.HDF5"])
def test_round_trip(tmp_path, name):
    net = eg.FlatNetwork([3, 5, 4, 2], activation=[eg.Activation("leaky_relu", slope=0.2), "gelu"], output="softmax")
    eg.save(net, tmp_path / name)
    loaded = eg.load(str(tmp_path / name))
    assert (loaded.sizes, loaded.activations) == (net.sizes, net.activations)
    assert_array_equal(loaded.weights, net.weights)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_files_of_format_1_still_open():
    net = eg.load(STORED / "model.h5")
    assert net.activations == (eg.Activation("leaky_relu", slope=0.25), eg.Activation("linear"))
    assert_array_equal(net.predict([-4, 4]), [[-1], [10.5]])

    data = eg.load_data(STORED / "data.h5")
    resumed = eg.Trainer.resume(STORED / "checkpoint.h5", data, "numpy")
    assert resumed.iteration == 3
    resumed.iterate(2)
    assert_close(resumed.net.weights, eg.load(STORED / "two-iterations-later.h5").weights, 1e-12)


@sweeping([NUMPY, *OPENCL], "fused_cpu", "layered")
@pytest.mark.parametrize("is_thorough", swept([False, True], 0))
def test_resuming_in_a_new_process_gives_the_same_bits(is_thorough, place, python, tmp_path):
    """The persistent kernels are compiled again for each rule, so in the usual run they take two."""
    rules = RULES if is_thorough or place.get("engine") not in ("fused_cpu", "epoch_cpu") else ("irprop+", "adam")
    recipes = [{"method": method, "batch_size": size} for method in rules for size in (None, 25)]
    recipes += [{"method": "scg"}, {"method": "lm", "l1": 0}]
    recipes.append({"method": eg.LevenbergMarquardt(damping=1, bayesian=True), "l1": 0, "l2": 0})
    recipes.append({"method": eg.Adam(0.01, beta1=0.8), "batch_size": 25, "shuffle": False})
    eg.save_data(regression()[1], tmp_path / "data.npz")
    expected = []
    for index, recipe in enumerate(recipes):
        trainer = eg.Trainer(*regression(), **{"l1": 1e-4, "l2": 1e-3, **recipe}, **place)
        trainer.iterate(10)
        trainer.save(tmp_path / f"{index}.h5")
        expected.append((trainer.iterate(10), trainer.net.weights))
    done = python(f"""
        import encogpy as eg
        for index in range({len(recipes)}):
            trainer = eg.Trainer.resume(f"{{index}}.h5", eg.load_data("data.npz"), **{place})
            print(trainer.iterate(10))
            eg.save(trainer.net, f"{{index}}.h5")
    """)
    for index, (line, (loss, weights)) in enumerate(zip(done.stdout.split(), expected, strict=True)):
        assert float(line) == loss
        assert_array_equal(eg.load(tmp_path / f"{index}.h5").weights, weights)


@on_all_engines
def test_resuming_on_another_device(place, checkpoint):
    here, there = (eg.Trainer.resume(checkpoint, regression()[1], **where) for where in (place, {"device": "numpy"}))
    assert here.iterate(2) == pytest.approx(there.iterate(2), rel=1e-5)
    assert_close(here.net.weights, there.net.weights, 1e-5)


@on_all_devices
def test_checkpoint_holds_the_current_and_the_best_weights(place, tmp_path):
    data, validation, path = regression(rows=15)[1], regression(rows=40, seed=1)[1], tmp_path / "run.h5"
    unbroken, broken = (eg.Trainer(regression()[0], data, **place) for _ in range(2))
    expected = unbroken.fit(1000, validation=validation, patience=20)
    crash_at = expected.iterations - 5
    with pytest.raises(ZeroDivisionError):
        broken.fit(
            1000,
            None,
            validation,
            20,
            None,
            lambda now: 0 / (crash_at - now.iteration),
            checkpoint=path,
            checkpoint_every=1,
        )

    assert_array_equal(eg.load(path).weights, unbroken.net.weights)
    resumed = eg.Trainer.resume(path, data, **place)
    assert_array_equal(resumed.net.weights, broken.net.weights)
    result = resumed.fit(1000, validation=validation, patience=20)
    assert (result.iterations, result.validation_loss) == (5, expected.validation_loss)
    assert_array_equal(resumed.net.weights, unbroken.net.weights)


def test_resume_refuses_a_plain_model_and_other_data(checkpoint, tmp_path):
    with pytest.raises(eg.DataError, match="trained on 60 rows, and this data has 9"):
        eg.Trainer.resume(checkpoint, regression(rows=9)[1])
    eg.save(eg.load(checkpoint), checkpoint)
    with pytest.raises(eg.ModelFileError, match="no training state"):
        eg.Trainer.resume(checkpoint, regression()[1])


def test_damage_is_an_error_or_harmless(checkpoint):
    data, content = regression()[1], checkpoint.read_bytes()
    expected = eg.Trainer.resume(checkpoint, data, "numpy").iterate(2)
    refused = 0
    for place in np.random.default_rng(0).choice(len(content), 400, replace=False):
        checkpoint.write_bytes(content[:place] + bytes([content[place] ^ 0x24]) + content[place + 1 :])
        try:
            assert eg.Trainer.resume(checkpoint, data, "numpy").iterate(2) == expected
        except eg.ModelFileError:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.999])
def test_truncated_file(checkpoint, share):
    checkpoint.write_bytes(checkpoint.read_bytes()[: int(share * checkpoint.stat().st_size)])
    with pytest.raises(eg.ModelFileError, match=r"run\.h5: it is (cut short|not an HDF5 file)"):
        eg.load(checkpoint)


def replace_array(file, name, **options):
    del file[name]
    file.create_dataset(name, **options)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda f: f.attrs.pop("format"), "not an encogpy model"),
        (lambda f: f.attrs.update(version=2), "version is 2.*Upgrade"),
        (lambda f: f.attrs.update(requires=np.array([b"wormholes"])), "requires 'wormholes'"),
        (lambda f: f.pop("network/sizes"), "no array 'sizes'"),
        (lambda f: replace_array(f, "network/sizes", data=[3, 8, 2]), "shape"),
        (lambda f: replace_array(f, "network/sizes", data=[3, 10**9, 2]), "at most"),
        (lambda f: replace_array(f, "network/sizes", shape=(10**12,), dtype="i8", chunks=True), "declares"),
        (lambda f: replace_array(f, "network/activations", data=np.array([b"magic", b"linear"])), "Unknown activation"),
        (lambda f: replace_array(f, "network/weights", data=np.full((1, 56), np.nan)), "not finite"),
        (lambda f: replace_array(f, "network/weights", shape=(1, 56), dtype="f8", external="other.bin"), "elsewhere"),
        (lambda f: f.update(extra=h5py.ExternalLink("other.h5", "/")), "elsewhere"),
        (lambda f: replace_array(f, "network/sizes", data=np.ones(10**7, int), compression="gzip"), "declares"),
        (lambda f: replace_array(f, "network/sizes", data=[3, 9, 2], scaleoffset=0), "filter 6"),
        (lambda f: replace_array(f, "network/sizes", data=np.ones(20_000, int)), "from 2 to 10,000"),
        (lambda f: f["trainer"].attrs.update(l2=-1.0), "l2 must be at least 0"),
        (lambda f: replace_array(f, "trainer/position/batch", data=[99]), "contradict"),
    ],
)
def test_foreign_or_edited_file(checkpoint, edit, message):
    with h5py.File(checkpoint, "r+") as file:
        edit(file)
    with pytest.raises(eg.ModelFileError, match=message):
        eg.Trainer.resume(checkpoint, regression()[1], "numpy")


def test_bad_paths(tmp_path):
    net, _ = regression()
    (tmp_path / "folder.h5").mkdir()
    for action, message in [
        (lambda: eg.load(tmp_path / "absent.h5"), "No such file"),
        (lambda: eg.load(tmp_path / "folder.h5"), "directory"),
        (lambda: eg.save(net, tmp_path / "folder.h5"), "folder"),
        (lambda: eg.save(net, tmp_path / "absent" / "model.h5"), "folder does not exist"),
        (lambda: eg.save(net, tmp_path / "model.pkl"), r"\.h5, \.hdf5"),
    ]:
        with pytest.raises(eg.ModelFileError, match=message):
            action()


def test_failed_write_leaves_the_earlier_file(checkpoint, python, tmp_path):
    before = checkpoint.read_bytes()
    python("""
        import resource, encogpy as eg, pytest
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        with pytest.raises(eg.ModelFileError, match="too large"):
            eg.save(eg.FlatNetwork([300, 300]), "run.h5")
    """)
    assert checkpoint.read_bytes() == before
    assert list(tmp_path.iterdir()) == [checkpoint]


def test_saving_keeps_links_permissions_and_readers(checkpoint, tmp_path):
    link, net = tmp_path / "link.h5", eg.FlatNetwork([1, 1])
    link.symlink_to(checkpoint)
    checkpoint.chmod(0o600)
    with h5py.File(checkpoint) as reader:
        eg.save(net, link)
        assert_array_equal(reader["network/sizes"], [3, 9, 2])
    assert link.is_symlink()
    assert checkpoint.stat().st_mode & 0o777 == 0o600
    assert_array_equal(eg.load(checkpoint).weights, net.weights)


@pytest.mark.parametrize("name", ["data.h5", "data.npz", "DATA.NPZ"])
def test_data_round_trip(tmp_path, name):
    data = eg.Dataset(np.float32([[1, 2], [3, 4]]), [1, 0], sample_weight=[0.5, 2])
    eg.save_data(data, tmp_path / name)
    loaded = eg.load_data(tmp_path / name)
    for part in ("x", "y", "sample_weight"):
        assert_array_equal(getattr(loaded, part), getattr(data, part), strict=True)


def test_data_as_others_write_it(tmp_path):
    x, y = np.zeros((5000, 3)), np.arange(5000) > 7
    np.savez_compressed(tmp_path / "data.npz", x=x, y=y, notes=["unused"])
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file.create_dataset("x", data=x, compression="gzip", shuffle=True)
        file.update(y=y, notes="unused")
    for path in tmp_path.iterdir():
        data = eg.load_data(path)
        assert_array_equal(data.x, x)
        assert_array_equal(data.y, y)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": [1], "y": [1]}, "no array 'x', only: X, y"),
        ({"x": [1, np.nan], "y": [1, 2]}, r"data\.npz, x has nan at row 1"),
        ({"x": np.array([{}]), "y": [1]}, "not an .npz file of numbers"),
    ],
)
def test_bad_data_file(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(eg.DataError, match=message):
        eg.load_data(tmp_path / "data.npz")


def test_damaged_npz_is_an_error_or_harmless(tmp_path):
    path, x = tmp_path / "data.npz", np.arange(12.0).reshape(4, 3)
    np.savez_compressed(path, x=x, y=x)
    content, refused = path.read_bytes(), 0
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x41]) + content[place + 1 :])
        try:
            assert_array_equal(eg.load_data(path).x, x)
        except eg.DataError:
            refused += 1
    assert refused > len(content) / 2


@pytest.mark.parametrize("name", ["sparse", "shortcut", "per_neuron", "scaled", "bias_some", "elman_saved_state"])
def test_stored_networks_of_encog_and_fann(name):
    case = json.loads(next(STORED.parent.glob(f"*/{name}.json")).read_text())
    assert_close(eg.load(STORED / f"{name}.h5").predict(case["inputs"]), case["outputs"], 1e-5)


def test_stored_residuals_ranges_and_flat_spot():
    model = eg.load(STORED / "calibrated.h5")
    low, high = model.predict_interval([1], 0.9)
    assert (high - low).item() == pytest.approx(2 * 18)
    assert model.encoding.ranges == ((0, 19),)
    resumed = eg.Trainer.resume(STORED / "flat-spot.h5", eg.load_data(STORED / "data.h5"), "numpy")
    assert (resumed._runs[0].config.flat_spot, resumed._runs[0].config.loss.name) == (0.1, "atan")


def test_stored_ensemble_checkpoint_goes_on_as_it_did():
    data = eg.load_data(STORED / "data.h5")
    trainer = eg.EnsembleTrainer.resume(STORED / "ensemble-checkpoint.h5", data, device="numpy")
    trainer.iterate(2)
    for net, stored in zip(trainer.nets, eg.load(STORED / "ensemble-two-iterations-later.h5"), strict=True):
        assert_close(net.weights, stored.weights, 1e-10)


def test_a_forecaster_with_no_other_columns_opens(tmp_path):
    table = pd.DataFrame({"y": np.sin(np.arange(30))})
    forecaster = eg.fit_forecaster(table, "y", horizon=2, device="numpy", verbose=False)
    eg.save(forecaster, path := tmp_path / "forecaster.h5")
    assert eg.load(path).forecast(table).equals(forecaster.forecast(table))
    with h5py.File(path, "r+") as file:  # As release 0.4.0 wrote it.
        replace_array(file, "forecaster/encoding/columns/category_counts", data=np.zeros(0))
    assert eg.load(path).forecast(table).equals(forecaster.forecast(table))


def test_the_arguments_that_release_0_3_0_stored_become_keywords():
    line = "t.csv --target a --target b -o m.eg -q --no-cache --hidden none --no-shuffle --max-step 2 --validation v"
    assert keywords_of(line.split()) == {
        "target": ["a", "b"],
        "hidden": [],
        "shuffle": False,
        "method": {"name": "irprop+", "max_step": 2.0},
        "ensemble": 1,
        "validation": True,
    }


def test_a_model_whose_only_input_has_many_labels_opens(tmp_path):
    shops = TargetEncodedColumn("shop", ("a", "b"), (0.5, 0.5), values=(3.0, 4.0))
    net = eg.FlatNetwork([1, 1], weights=[2, 0], encoding=eg.Encoding((shops,), (NumberColumn("y"),)))
    eg.save(net, path := tmp_path / "model.h5")
    assert eg.load(path).predict({"shop": ["b"]}) == 8
    with h5py.File(path, "r+") as file:  # As release 0.4.0 wrote them.
        replace_array(file, "encoding/columns/centers", data=[0])
        replace_array(file, "encoding/columns/scales", data=[1])
    assert eg.load(path).predict({"shop": ["b"]}) == 8
