"""`encogpy tune`, on real engines and a clock that the tests set."""

from itertools import cycle

import numpy as np
import pytest
from cases import Case, assert_matches_float64, regression
from numpy.testing import assert_array_equal
from places import OPENCL_DEVICES, needs_opencl, on_every_opencl_device

import encogpy as eg
from encogpy.engines import select, tuned
from encogpy.engines.layered.engine import LayeredEngine
from encogpy.engines.tuned import Sample, Winner
from encogpy.engines.wired.engine import GeneralEngine
from encogpy.training import tuning

pytestmark = needs_opencl
TUNE = "tune model.h5 --rows 60"


@pytest.fixture
def tune(command, monkeypatch):
    """Tune `regression`'s network. `seconds` maps a trainer to the time of its iteration."""
    eg.save(regression()[0], "model.h5")
    monkeypatch.setattr(tuning, "_MOST_TILINGS", 1)

    def run(seconds, line=TUNE, status=0):
        monkeypatch.setattr(tuning, "iteration_seconds", lambda trainer, _: seconds(trainer))
        return command(line, status)

    return run


def favouring(words):
    return lambda trainer: 1 if words in trainer._recovery.setting else 3


def setting_of(*problem, **options):
    return eg.Trainer(*(problem or regression()), **options)._recovery.setting


@pytest.mark.sweep
def test_it_mends_a_default_that_is_slow_and_can_be_undone(tune, command, monkeypatch):
    offers = select.ranked_offers
    monkeypatch.setattr(
        select,
        "ranked_offers",
        lambda *given: dict(sorted(offers(*given).items(), key=lambda offer: offer[0] != "general")),
    )
    assert eg.Trainer(*regression()).engine == "general"
    assert "7.00 times as fast" in tune(lambda trainer: {"fused": 1}.get(trainer.engine[:5], 7)).out
    assert assert_matches_float64(*regression(), {}).engine.startswith("fused")
    assert eg.Trainer(*regression(), engine="layered").engine == "layered"
    command("tune --forget")
    assert eg.Trainer(*regression()).engine == "general"


@pytest.mark.sweep
def test_a_setting_that_was_lucky_or_wins_only_at_times_is_not_kept(tune):
    for times in ([1, *[4] * 5], [1, 1, 1, 4, 1, 1], [2.95]):
        clock = cycle(times)
        assert "the default" in tune(lambda trainer, clock=clock: next(clock) if trainer.engine == "general" else 3).out
        assert setting_of() == ""


@pytest.fixture
def spoil(monkeypatch):
    def spoil_gradients_of(*kinds):
        for kind in kinds:

            def spoilt(*given, right=kind.summed_gradient):
                loss, gradient = right(*given)
                return loss, 1.001 * gradient

            monkeypatch.setattr(kind, "summed_gradient", spoilt)

    return spoil_gradients_of


@pytest.mark.sweep
def test_a_wrong_engine_is_never_chosen_however_fast(tune, spoil):
    spoil(GeneralEngine)
    assert "gives wrong answers" in tune(favouring("general")).err
    assert setting_of() == ""


def test_a_wrong_default_is_replaced_even_by_a_slower_engine(tune, spoil):
    spoil(select.ENGINES[eg.Trainer(*regression(), expected_iterations=10**9).engine])
    assert "the default fails" in tune(lambda trainer: 3 + len(trainer._recovery.setting)).out
    assert_matches_float64(*regression(), {})
    spoil(*select.engines_for(OPENCL_DEVICES[0]))
    assert "No engine gives right answers" in tune(favouring("general"), status=1).err


def test_a_checkpoint_resumes_to_the_bit_whatever_is_tuned_or_forgotten_meanwhile(tune, command):
    data, options = regression()[1], {"method": "adam"}

    def saved(name):
        trainer = eg.Trainer(regression()[0], data, **options)
        trainer.iterate(3)
        trainer.save(name)
        trainer.iterate(20)
        return trainer

    before = saved("before.h5")
    tune(lambda trainer: 1 if "layered with" in trainer._recovery.setting else 1.5)
    after = saved("after.h5")
    assert "layered with tiles" in after._recovery.setting
    assert not np.array_equal(before.net.weights, after.net.weights)
    for change in (lambda: None, lambda: tune(favouring("general")), lambda: command("tune --forget")):
        change()
        for name, unbroken in (("before.h5", before), ("after.h5", after)):
            for engine in ("auto", unbroken.engine):
                resumed = eg.Trainer.resume(name, data, engine=engine)
                resumed.iterate(20)
                assert_array_equal(resumed.net.weights, unbroken.net.weights)
    assert eg.Trainer.resume("after.h5", data, device="numpy").engine == "numpy"


@pytest.mark.sweep
def test_a_result_serves_only_jobs_like_its_own(tune, monkeypatch):
    tune(favouring("general"))
    assert setting_of(*regression(rows=200)).startswith("general")
    assert setting_of(*regression(rows=300)) == setting_of(*Case((3, 30, 2), rows=60).build()) == ""
    assert setting_of(precision="float64") == setting_of(batch_size=30) == ""
    monkeypatch.setenv("ENCOGPY_NO_CACHE", "1")
    assert tuned.winners_on(OPENCL_DEVICES[0]) == []
    assert "ENCOGPY_NO_CACHE" in tune(favouring("general"), status=2).err


def test_a_small_gain_is_not_carried_over_and_the_nearest_result_decides():
    def job(rows):
        return Sample("float32", [8, 8, 1], rows, 1)

    winners = [Winner(job(1000), "slight", 1.1), Winner(job(20_000), "clear", 2), Winner(job(80_000), "", 1)]
    found = [tuned.setting_for(job(rows), winners) for rows in (1100, 2000, 10_000, 35_000, 45_000)]
    assert found == ["slight", "", "clear", "clear", ""]


def test_a_setting_that_no_longer_runs_leaves_the_default(tune, monkeypatch):
    tune(favouring("layered on"))

    def refuse(engine):
        raise eg.KernelBuildError("injected")

    monkeypatch.setattr(LayeredEngine, "tried_out", refuse)
    assert setting_of() == ""


@pytest.mark.parametrize("content", [b"", b"\xff", b"[1]", b'[{"sample": {}}]', b"7"])
def test_a_damaged_file_is_named_and_tuning_replaces_it(content, tune):
    tune(favouring("general"))
    tuned.file_of(OPENCL_DEVICES[0]).write_bytes(content)
    with pytest.warns(eg.EncogWarning, match=r"tuned-\w+\.json is damaged"):
        assert setting_of() == ""
    tune(favouring("general"))
    assert setting_of().startswith("general")


@pytest.mark.parametrize("flags", ["--rows 0", "--batch-size -1", "--device numpy", "--device gpu:77", "missing.h5"])
def test_bad_arguments(flags, command):
    assert "error" in command(f"tune {flags}", status=1 if "gpu" in flags else 2).err


@pytest.mark.sweep
@on_every_opencl_device
@pytest.mark.parametrize("flags", ["--rows 3000", "--batch-size 100"])
def test_every_setting_is_right_on_the_real_clock(flags, device, command):
    eg.save(Case((19, 37, 21, 5)).build()[0], "model.h5")
    lines = command(f"tune model.h5 --device {device.id} {flags}").err.splitlines()[1:-1]
    assert len(lines) > 4
    assert all(line.endswith(" ms") for line in lines), lines
