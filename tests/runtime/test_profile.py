"""The table of times."""

import time

import pytest
from cases import regression
from numpy.testing import assert_array_equal
from places import needs_opencl, on_opencl_devices

import encogpy as eg
from encogpy.runtime.profile import Recorder


def test_mean_total_and_last():
    recorder = Recorder()
    for stage, seconds in [
        ("build", 8),
        ("upload", 2),
        ("run", 1),
        ("download", 1),
        ("upload", 4),
        ("run", 3),
        ("download", 5),
    ]:
        recorder.record("kernel", "gpu:0", stage, seconds)
    profile = eg.Profile(recorder)
    for statistic, times in {"total": (8, 6, 4, 6), "mean": (4, 3, 2, 3), "last": (0, 4, 3, 5)}.items():
        (row,) = profile.rows(statistic)
        assert (row.calls, row.build, row.upload, row.run, row.download) == (2, *times)
    assert profile.table("total").splitlines()[1].split()[-1] == "24000.000"
    with pytest.raises(eg.OptionError, match="mean, total, last"):
        profile.table("median")


@on_opencl_devices
def test_counts_every_launch_and_changes_no_result(place):
    plain = eg.Trainer(*regression(), **place)
    started = time.perf_counter()
    profiled = eg.Trainer(*regression(), profile=True, **place)
    assert profiled.iterate(7) == plain.iterate(7)
    elapsed = time.perf_counter() - started
    assert_array_equal(profiled.net.weights, plain.net.weights)
    assert plain.profile is None

    rows = {row.kernel: row for row in profiled.profile.rows("total")}
    assert (rows["general"].calls, rows["update"].calls) == (8, 7)  # The first pass is the trial launch.
    assert min(rows["general"].build, rows["general"].upload, rows["update"].download) > 0
    assert 0 < sum(row.run for row in rows.values()) < elapsed
    assert {row.device for row in rows.values()} == {place["device"]}


@needs_opencl
def test_names_what_auto_passed_over():
    trainer = eg.Trainer(*regression(), profile=True)
    assert trainer.profile.passed_over["numpy"] == f"it ranks after {trainer.device.id}"
    assert f"Passed over the general engine: {trainer.engine} is expected to be faster" in str(trainer.profile)
