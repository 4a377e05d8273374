"""The threads of a CPU's kernels are as many as the process may keep running, or as the user has set."""

import os
from types import SimpleNamespace

import pytest
from cases import swept
from places import HAS_GPU, needs_pocl

from encogpy.runtime import devices, driver, mpi
from encogpy.support import host

UNSET = {"POCL_MAX_PTHREAD_COUNT": None, "POCL_CPU_MAX_CU_COUNT": None}
needs_affinity = pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")


@pytest.fixture
def sixteen_cores(monkeypatch, tmp_path):
    """Returns a function that puts the process into control groups with these files."""
    for name in UNSET:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 32)
    monkeypatch.setattr(driver, "_share_of_cores", 1 << 30)
    monkeypatch.setattr(host, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(host, "_CONTROL_GROUPS", tmp_path)

    def join(memberships, files):
        for name, text in {"memberships": memberships, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    host.core_quota.cache_clear()
    yield join
    host.core_quota.cache_clear()


@pytest.mark.parametrize(
    ("memberships", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/job/step", {"job/cpu.max": "200000 50000", "job/step/cpu.max": "max 100000"}, 4),
        ("3:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 16),
        ("4:memory:/b\n3:cpu:/", {"cpu/b/cpu.cfs_quota_us": 100000, "cpu/b/cpu.cfs_period_us": 100000}, 16),
    ],
)
def test_a_quota_limits_the_cores(memberships, files, cores, sixteen_cores):
    sixteen_cores(memberships, files)
    assert driver.cpu_threads() == cores


@pytest.mark.parametrize(
    ("memberships", "file"), [("0::/job", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")]
)
def test_a_control_group_limits_the_memory(memberships, file, sixteen_cores):
    sixteen_cores(memberships, {file: 1 << 20})
    assert host.host_memory.__wrapped__() == 1 << 20


@needs_pocl
def test_teams_keep_to_the_quota_where_the_driver_had_started_without_it(sixteen_cores):
    sixteen_cores("0::/", {"cpu.max": "100000 100000"})
    assert devices.limits_of.__wrapped__(devices.find_device("cpu")).compute_units == 1


@pytest.mark.parametrize(
    ("neighbours", "quota", "chosen", "threads"),
    [
        ([range(16)] * 4, "max", "", 4),
        ([range(16), range(16, 32)], "max", "", 16),
        ([range(16)] * 4, "800000", "", 2),
        ([range(16)] * 32, "max", "", 1),
        ([range(16)] * 4, "max", "6", 6),
    ],
)
def test_ranks_share_out_the_cores_that_they_may_use(neighbours, quota, chosen, threads, sixteen_cores, monkeypatch):
    sixteen_cores("0::/", {"cpu.max": f"{quota} 100000"})
    monkeypatch.setenv("POCL_CPU_MAX_CU_COUNT", chosen)
    monkeypatch.setattr(mpi, "_mpi", lambda: SimpleNamespace(IN_PLACE=None, COMM_TYPE_SHARED=None))
    comm = SimpleNamespace(Get_rank=lambda: 0, Get_size=neighbours.__len__, Free=lambda: None)
    comm.Split_type, comm.allgather = lambda *_, **__: comm, lambda _: list(map(set, neighbours))
    mpi.MpiRanks(comm).device_for("cpu")
    assert driver.cpu_threads() == threads


@needs_pocl
@needs_affinity
@pytest.mark.parametrize(("setting", "threads"), [({}, 1), ({"POCL_CPU_MAX_CU_COUNT": 3}, 3)])
def test_pocl_on_one_core_starts_one_thread_unless_told_otherwise(setting, threads, python):
    script = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        from encogpy.runtime import devices
        before, device = dict(os.environ), devices.find_device("cpu")
        print(devices.handle_of(device).max_compute_units, devices.limits_of(device).compute_units)
        assert os.environ.get("POCL_MAX_PTHREAD_COUNT") == before.get("POCL_MAX_PTHREAD_COUNT")
    """
    assert python(script, **UNSET | setting).stdout.split() == [str(threads)] * 2


@needs_pocl
@needs_affinity
@pytest.mark.skipif(HAS_GPU or host.core_quota() < 2 or len(host.allowed_cores()) < 2, reason="needs PoCL on two cores")
@pytest.mark.parametrize(
    ("setting", "bound"), swept([({}, 2), ({"POCL_MAX_PTHREAD_COUNT": 1}, 0), ({"POCL_AFFINITY": 0}, 0)], 0, 1)
)
def test_pocls_threads_get_a_core_each_only_if_they_fill_all(setting, bound, python):
    script = """
        import os
        os.sched_setaffinity(0, cores := set(sorted(os.sched_getaffinity(0))[-2:]))
        from encogpy.runtime import devices
        devices.find_device("cpu")
        sets = [os.sched_getaffinity(int(thread)) for thread in os.listdir("/proc/self/task")]
        bound = [core for each in sets if each != cores for core in each]
        assert os.sched_getaffinity(0) == cores >= set(bound)
        print(len(bound), len(set(bound)))
    """
    assert python(script, **UNSET | {"POCL_AFFINITY": None} | setting).stdout.split() == [str(bound)] * 2
