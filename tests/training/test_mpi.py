"""Several ranks against one process."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from cases import assert_close, regression, swept
from conftest import environment
from places import OPENCL_DEVICES, needs

import encogpy as eg
from encogpy.formats import data as data_files
from encogpy.formats.hdf5 import stored_array
from encogpy.support.ranks import Ranks

MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
needs_mpi = needs(MPIEXEC and importlib.util.find_spec("mpi4py"), "mpi4py and mpiexec")
# Open MPI asks for these where MPICH does not.
PERMITS = {
    f"OMPI_{name}": 1 for name in ("ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe")
}
# Its launcher would otherwise load OpenCL, and pass on only the first of OCL_ICD_FILENAMES.
PERMITS["HWLOC_COMPONENTS"] = "-opencl"
KINDS = sorted({device.kind for device in OPENCL_DEVICES})
TRAIN = (sys.executable, "-m", "encogpy", "train", "--mpi", "--engine", "general")


@needs_mpi
@pytest.mark.parametrize(
    ("ranks", "devices"),
    swept([(2, ["numpy"]), *((ranks, [kind]) for kind in KINDS for ranks in (2, 3)), (3, ["numpy", *KINDS])], 0),
    ids=str,
)
def test_trainers(ranks, devices, spawn, tmp_path):
    script = Path(__file__).with_name("on_ranks.py")
    spawn(
        MPIEXEC,
        "-n",
        str(ranks),
        sys.executable,
        "-W",
        "error::UserWarning",
        "-m",
        "mpi4py",
        script,
        *devices,
        timeout=300,
        **PERMITS,
    )
    assert [path.name for path in tmp_path.iterdir()] == ["run.h5"]


@pytest.fixture
def files(tmp_path):
    net, data = regression(101)
    eg.save(net, tmp_path / "model.h5")
    eg.save_data(data, tmp_path / "data.h5")
    eg.save_data(data.take(slice(2)), tmp_path / "two-rows.csv")
    return net, data


@needs_mpi
def test_command(files, spawn, tmp_path):
    options = ("--method", "backprop", "--iterations", "5", "--validation", "two-rows.csv", "-o", "new.eg")
    done = spawn(MPIEXEC, "-n", "3", *TRAIN, "model.h5", "data.h5", *options, timeout=300, **PERMITS)
    assert (done.stdout.count("reason"), done.stderr.count("on each of 3 ranks")) == (1, 1)
    net, data = files
    eg.Trainer(net, data, method="backprop", device="numpy").fit(5, validation=data.take(slice(2)))
    assert_close(eg.load(tmp_path / "new.eg").weights, net.weights, 1e-5)


@needs_mpi
def test_an_error_on_one_rank_ends_the_command_with_its_message(files, spawn, tmp_path):
    files[1].x[100, 0] = np.nan
    eg.save_data(files[1], tmp_path / "data.h5")
    done = spawn(MPIEXEC, "-n", "2", *TRAIN, "model.h5", "data.h5", check=False, timeout=300, **PERMITS)
    assert done.returncode == 2
    assert done.stderr.count("encogpy: error: On rank 1: In data.h5 from row 50 on, x has nan at row 50") == 1


@needs_mpi
def test_a_signal_to_one_rank_saves_the_run(files, tmp_path):
    rank = (
        f"echo $$ > pid; exec {' '.join(TRAIN)} model.h5 data.h5 -o run.h5 --iterations 100000000 --checkpoint-every 20"
    )
    command = [MPIEXEC, "-n", "2", "sh", "-c", rank]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(**PERMITS), stderr=subprocess.PIPE, text=True) as job:
        while not (tmp_path / "run.h5").exists():
            assert job.poll() is None, job.communicate()[1]
            time.sleep(0.01)
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGTERM)
        notes = job.communicate(timeout=60)[1]
    assert job.returncode == 143
    assert f"iteration {eg.Trainer.resume(tmp_path / 'run.h5', files[1], 'numpy').iteration}, and saved" in notes
    assert "mpiexec -n 2 encogpy train run.h5 data.h5 --engine=general --mpi" in notes


@pytest.mark.skipif(not hasattr(os, "preadv"), reason="counts the bytes of preadv")
def test_a_rank_reads_only_its_share(tmp_path, monkeypatch):
    data, ranks, counts, preadv = regression(400_000)[1], Ranks(), [], os.preadv
    ranks.rank, ranks.size = 2, 8
    eg.save_data(data, tmp_path / "data.h5")
    monkeypatch.setattr(stored_array.os, "preadv", lambda *given: counts.append(preadv(*given)) or counts[-1])
    assert np.array_equal(data_files.load_share(tmp_path / "data.h5", ranks).x, data.x[100_000:150_000])
    assert sum(counts) < (tmp_path / "data.h5").stat().st_size / 5


@needs_mpi
def test_ranks_of_a_node_take_its_gpus_in_turn(spawn):
    script = """
from encogpy.runtime import devices, mpi
mpi.devices = lambda: [devices.Device(f"gpu:{index}", "gpu", "", "", "", True) for index in range(2)]
ranks = mpi.world()
assert ranks.gathered(ranks.device_for("gpu").id) == ["gpu:0", "gpu:1", "gpu:0"]
assert ranks.device_for("gpu:1") == "gpu:1"
"""
    spawn(MPIEXEC, "-n", "3", sys.executable, "-m", "mpi4py", "-c", script, timeout=300, **PERMITS)


def test_comm_must_be_a_communicator():
    with pytest.raises(eg.OptionError, match="communicator"):
        eg.Trainer(*regression(), comm="world")
