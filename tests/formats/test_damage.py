"""Damage that HDF5's own checksums pass, in new files and in those of earlier releases."""

import shutil

import h5py
import numpy as np
import pytest
from cases import regression, swept
from conftest import DATA
from numpy.testing import assert_array_equal

import encogpy as eg
from encogpy.formats import data as data_files
from encogpy.formats.hdf5.checksums import ATTRIBUTE
from encogpy.formats.models import load_with_checkpoint
from encogpy.nn.calibration import digest_of
from encogpy.nn.ensemble import weights_of
from encogpy.nn.provenance import Provenance
from encogpy.tables.columns.number import LogColumn

RELEASES = DATA / "releases"
with_each_filling = pytest.mark.parametrize("filling", [0x00, 0xFF])


def arrays_of(file):
    names = []
    file.visit(names.append)
    return [file[name] for name in names if isinstance(file[name], h5py.Dataset)]


def chunks_of(path):
    """By each array's name, where its chunks lie in the file, with their Fletcher-32."""
    with h5py.File(path) as file:
        infos = {
            array.name: [array.id.get_chunk_info(index) for index in range(array.id.get_num_chunks())]
            for array in arrays_of(file)
        }
    return {name: [slice(c.byte_offset, c.byte_offset + c.size) for c in found] for name, found in infos.items()}


def filled(content, place, filling):
    return content[: place.start] + bytes([filling]) * len(content[place]) + content[place.stop :]


def without_crc32(path):
    """Make it a file as 0.4.0 wrote them."""
    with h5py.File(path, "r+") as file:
        for array in arrays_of(file):
            del array.attrs[ATTRIBUTE]


def save_checkpoint(path):
    trainer = eg.Trainer(*regression(), device="numpy", method="adam", batch_size=16, seed=1)
    trainer.iterate(2)
    trainer.save(path)


def save_encoded_rows(path):
    eg.save_data(eg.load_data(RELEASES / "0.4.0" / "encoded-rows.h5"), path)


def saving_again(name):
    return lambda path: eg.save(eg.load(RELEASES / "0.4.0" / name), path)


FILES = {
    "checkpoint": (save_checkpoint, load_with_checkpoint),
    "data": (save_encoded_rows, eg.load_data),
    "good": (saving_again("good-log.h5"), eg.load),
    "forecaster": (saving_again("forecaster.h5"), eg.load),
}
on_each_kind = pytest.mark.parametrize("kind", swept(list(FILES), 0, 1))


@on_each_kind
@with_each_filling
def test_every_filled_array_is_refused(kind, filling, tmp_path):
    (save, load), path = FILES[kind], tmp_path / "file.h5"
    save(path)
    load(path)
    content = path.read_bytes()
    for damaged in {filled(content, places[-1], filling) for places in chunks_of(path).values() if places} - {content}:
        path.write_bytes(damaged)
        with pytest.raises((eg.ModelFileError, eg.DataError), match="damaged"):
            load(path)


@on_each_kind
@with_each_filling
def test_every_filled_page_is_refused(kind, filling, tmp_path):
    (save, load), path = FILES[kind], tmp_path / "file.h5"
    save(path)
    content = path.read_bytes()
    for damaged in {filled(content, slice(at, at + 4096), filling) for at in range(0, len(content), 4096)} - {content}:
        path.write_bytes(damaged)
        with pytest.raises((eg.ModelFileError, eg.DataError)):
            load(path)


@pytest.mark.parametrize("stays_in_file", [False, True])
def test_swapped_chunks_are_refused(stays_in_file, tmp_path, monkeypatch):
    path, x = tmp_path / "data.h5", np.arange(140_000.0).reshape(-1, 2)
    eg.save_data(eg.Dataset(x, x), path)
    monkeypatch.setattr(data_files, "LARGE_ARRAY", 0 if stays_in_file else x.nbytes)
    stored = eg.load_data(path).x
    for rows in (slice(16_000, 33_000), slice(5, 5), slice(69_999, None), slice(None)):
        assert_array_equal(stored[rows], x[rows])

    content, (_, first, second, *_) = bytearray(path.read_bytes()), chunks_of(path)["/x"]
    content[first], content[second] = content[second], content[first]
    path.write_bytes(content)
    with pytest.raises(eg.DataError, match="/x does not match its checksum"):
        eg.load_data(path).x[20_000:20_001]


def test_a_missing_chunk_is_refused(tmp_path):
    """The padding of the chunks that are there has more bytes than the one that is not."""
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["y"] = np.ones(11)
        x = file.create_dataset("x", (11, 3), float, chunks=(10, 2), fletcher32=True)
        x[:10], x[10, :2] = 1, 1
    with pytest.raises(eg.DataError, match="only 3 of its 4 chunks"):
        eg.load_data(tmp_path / "data.h5")


def test_an_array_that_was_changed_on_purpose_opens_without_its_checksum(tmp_path):
    eg.save(eg.FlatNetwork([1, 1]), path := tmp_path / "model.h5")
    with h5py.File(path, "r+") as file:
        file["network/weights"][0] = 2, 3
    with pytest.raises(eg.ModelFileError, match=f"delete its attribute '{ATTRIBUTE}'"):
        eg.load(path)
    without_crc32(path)
    assert eg.load(path).predict([[1]]) == 5


@pytest.mark.parametrize(
    ("name", "array", "filling"),
    [
        ("0.3.0/ensemble.h5", "/network/weights", 0),
        ("0.3.0/model.h5", "/network/weights", 0),
        ("0.3.0/model.h5", "/trainer/state/step", 0),
        ("0.3.0/unfinished-train.h5", "/trainer/weights", 0),
        ("0.3.0/unfinished-train.h5", "/trainer/state/mean", 0),
        ("0.3.0/unfinished-train.h5", "/trainer/state/mean_square", 0),
        ("0.4.0/model.h5", "/trainer/position/iteration", 0),
        ("0.4.0/unfinished-fit.h5", "/trainer/sample_weight", 0xFF),
        ("0.4.0/best.h5", "/network/weights", 0),
        ("0.4.0/ensemble.h5", "/network/weights", 0),
        ("0.4.0/ensemble.h5", "/encoding/columns/centers", 0),
        ("0.4.0/ensemble.h5", "/encoding/columns/names", 0),
        ("0.4.0/ensemble.h5", "/encoding/columns/shares", 0),
        ("0.4.0/ensemble.h5", "/encoding/ranges", 0),
        ("0.4.0/ensemble.h5", "/calibration/residuals", 0),
        ("0.4.0/ensemble.h5", "/calibration/residuals", 0xFF),
        ("0.4.0/quick-log.h5", "/encoding/targets/log_means", 0),
        ("0.4.0/good-log.h5", "/encoding/columns/keeps_gaps", 0),
        ("0.4.0/forecaster.h5", "/forecaster/networks/weights", 0),
        ("0.4.0/forecaster.h5", "/forecaster/linear", 0),
        ("0.4.0/forecaster.h5", "/forecaster/ratios", 0),
        ("0.4.0/encoded-rows.h5", "/x", 0xFF),
    ],
)
def test_filled_arrays_of_earlier_releases_are_refused(name, array, filling, tmp_path):
    path = shutil.copyfile(RELEASES / name, tmp_path / "file.h5")
    path.write_bytes(filled(path.read_bytes(), chunks_of(path)[array][-1], filling))
    load = {"/forecaster": eg.load, "/x": eg.load_data}.get("/" + array.split("/")[1], load_with_checkpoint)
    with pytest.raises((eg.ModelFileError, eg.DataError), match="was overwritten with"):
        load(path)


@pytest.mark.parametrize("is_old", [False, True])
def test_what_is_truly_zero_opens(is_old, tmp_path):
    net, data = eg.FlatNetwork([2, 3, 1], weights=np.zeros(13)), eg.Dataset(np.zeros((5, 2)), np.zeros(5))
    eg.save(net, tmp_path / "net.h5")
    eg.save_data(data, tmp_path / "data.h5")
    trainer = eg.Trainer(net, data, method="adam", device="numpy")
    trainer.iterate(2)
    trainer.save(tmp_path / "run.h5")
    for path in tmp_path.iterdir() if is_old else ():
        without_crc32(path)
    assert not eg.load(tmp_path / "net.h5").weights.any()
    assert eg.Trainer.resume(tmp_path / "run.h5", eg.load_data(tmp_path / "data.h5"), "numpy").iteration == 2


def test_an_old_model_of_the_best_effort_opens_with_the_zeros_that_widen_its_members(tmp_path):
    nets = [eg.FlatNetwork([2, 128, 128, 1], seed=seed) for seed in range(2)]
    for net in nets:
        net.weights += 1
    last, middle = nets[1].weights[:129], nets[1].weights[129 : 129 * 129].reshape(128, 129)
    last[64:128] = middle[64:] = 0
    provenance = Provenance(digest_of(weights_of(eg.Ensemble(nets))), {"effort": "best"}, scores={"rmse": 1.0})
    eg.save(eg.TableModel(eg.Ensemble(nets), provenance), path := tmp_path / "model.h5")
    without_crc32(path)
    with h5py.File(path) as file:
        assert not all(file["network/weights"][chunk].any() for chunk in file["network/weights"].iter_chunks())
    assert np.array_equal(eg.load(path)[1].weights, nets[1].weights)
    path.write_bytes(filled(path.read_bytes(), chunks_of(path)["/network/weights"][1], 0))
    with pytest.raises(eg.ModelFileError, match="was overwritten with"):
        eg.load(path)


def test_an_old_model_opens_if_its_logarithms_can_average_zero(tmp_path):
    column = LogColumn("y", 0.0, np.log(10), mean=5.05)  # Of 0.1 and 10.
    net = eg.FlatNetwork([1, 1], weights=[1, 0], encoding=eg.Encoding((column,), (column,)))
    eg.save(net, path := tmp_path / "model.h5")
    without_crc32(path)
    assert eg.load(path).encoding == net.encoding
    with h5py.File(path, "r+") as file:
        file["encoding/targets/log_means"][0] = 1e6
    with pytest.raises(eg.ModelFileError, match="centers was overwritten with zeros"):
        eg.load(path)
