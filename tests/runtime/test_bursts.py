"""A burst stays short when its steps grow dearer. The clock is a mock, which counts the members' steps."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from cases import regression

import encogpy as eg
from encogpy.methods.state import Stop, Stopping
from encogpy.optim import optimizer as optimizer_module
from encogpy.optim.optimizer import BURST_SECONDS

MEMBERS, STEP_SECONDS = 8, BURST_SECONDS / 32
EVERYONE = np.ones(MEMBERS, bool)


@pytest.fixture
def paced(monkeypatch):
    """An optimizer that has timed its bursts with one member running, and a function that times the next one."""
    net, data = regression(10)
    optimizer = eg.EnsembleTrainer([net.copy() for _ in range(MEMBERS)], data, device="numpy")._recovery.optimizer
    clock = SimpleNamespace(perf_counter=lambda: STEP_SECONDS * sum(optimizer.steps_taken()))
    monkeypatch.setattr(optimizer_module, "time", clock)

    def burst_seconds():
        started = clock.perf_counter()
        optimizer.advance(1000, with_history=False)
        return clock.perf_counter() - started

    optimizer.stop(np.arange(MEMBERS) > 0, Stop.OUT_OF_PATIENCE)
    assert [burst_seconds() for _ in range(4)][-1] == pytest.approx(BURST_SECONDS, rel=0.1)
    return optimizer, burst_seconds


def test_when_stopped_members_carry_on(paced):
    optimizer, burst_seconds = paced
    optimizer.carry_on(EVERYONE)
    assert BURST_SECONDS / 2 < burst_seconds() < 1.1 * BURST_SECONDS


def test_when_they_are_restored(paced):
    optimizer, burst_seconds = paced
    state = optimizer.state()
    optimizer.restore(replace(state, counters=state.counters[[0] * MEMBERS]))
    assert BURST_SECONDS / 2 < burst_seconds() < 1.1 * BURST_SECONDS


def test_when_validation_begins_whose_time_is_unknown(paced):
    optimizer, burst_seconds = paced
    optimizer.set_stopping(Stopping(patience=1000), None, None)
    assert burst_seconds() == pytest.approx(STEP_SECONDS)
