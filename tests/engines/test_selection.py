"""What "auto" chooses, on devices that this machine lacks."""

import math
from dataclasses import replace

import numpy as np
import pytest
from mock_devices import instead_of_building, mock_device
from places import needs_opencl

import encogpy as eg
from encogpy.engines.cpu_teams import threads_for
from encogpy.engines.engine import Job
from encogpy.engines.select import ranked_offers
from encogpy.nn.losses.catalog import as_loss

pytestmark = needs_opencl


def job_of(sizes, rows, precision="float32", loss=None, **more):
    net = eg.FlatNetwork(sizes, seed=0)
    return Job(net.topology, as_loss(loss, net.activations[-1]), precision, rows, **more)


def choice(device, job):
    return next(iter(ranked_offers(device, job)))


@pytest.mark.parametrize(
    ("model", "job", "engine"),
    [
        ("H100", job_of([21, 16, 3], 3600), "fused_gpu"),
        ("H100", job_of([32, 32, 32, 1], 1 << 20), "fused_tensor"),
        ("H100", job_of([32, 32, 32, 1], 1 << 20, "half"), "fused_tensor"),
        ("H100", job_of([784, 128, 10], 60_000), "layered_tensor"),
        ("H100", job_of([48, 256, 256, 256, 1], 256, is_batched=True), "epoch_gpu"),
        ("H100", job_of([48, 256, 256, 256, 1], 256, is_batched=True, members=8), "epoch_tensor"),
        ("H100", job_of([48, 128, 128, 1], 256, is_batched=True, members=32), "epoch_tensor"),
        ("H100", job_of([64, 64, 64, 64, 16], 65_536, "half", is_batched=True, dropout=0.1), "fused_tensor"),
        ("plain GPU", job_of([512, 1024, 1024, 10], 65_536), "layered"),
        ("AVX2", job_of([21, 16, 3], 3600), "fused_cpu"),
        ("AVX2", job_of([512, 1024, 1024, 10], 4096), "layered"),
        ("AVX-512", job_of([24, 64, 32, 1], 256, is_batched=True), "fused_cpu"),
        ("AVX-512", job_of([24, 64, 32, 1], 256, is_batched=True, dropout=0.1), "fused_cpu"),
    ],
)
def test_the_benchmarks_get_the_engines_that_were_measured(model, job, engine, monkeypatch):
    offers = ranked_offers(mock_device(monkeypatch, model), job)
    assert next(iter(offers)) == engine
    assert all(0 < variant.cycles < math.inf for variants in offers.values() for variant in variants)


@pytest.mark.parametrize(
    ("cores", "megabytes", "width", "engine"),
    [(2, 32, 900, "fused_cpu"), (16, 32, 900, "layered"), (2, 300, 1100, "epoch_cpu"), (2, 0, 500, "fused_cpu")],
)
def test_a_cpu_fuses_what_its_cache_holds(cores, megabytes, width, engine, monkeypatch):
    device = mock_device(monkeypatch, "AVX2", max_compute_units=cores, global_mem_cache_size=megabytes << 20)
    assert choice(device, job_of([width, width, 1], 10_000)) == engine


@pytest.mark.parametrize(
    ("cores", "rows", "members", "threads"),
    [
        (2, 16, 1, 1),
        (2, 300, 1, 2),
        (2, 300, 2, 1),
        (2, 10**5, 3, 2),
        (1, 10**5, 1, 1),
        (16, 10**5, 1, 16),
        (16, 10**5, 4, 4),
    ],
)
def test_a_member_gets_the_threads_that_it_has_work_for(cores, rows, members, threads, monkeypatch):
    device = mock_device(monkeypatch, "AVX2", max_compute_units=cores)
    assert threads_for(device, job_of([12, 48, 3], rows, members=members), rows) == threads


@pytest.mark.parametrize("model", ["H100", "plain GPU", "AVX2", "AVX-512"])
def test_only_a_short_and_small_job_is_not_worth_compiling_for(model, monkeypatch):
    device = mock_device(monkeypatch, model)

    def is_shared(rows, steps):
        job = job_of([10, 64, 32, 1], rows, members=10, expected_steps=steps)
        return next(iter(ranked_offers(device, job).values()))[0].is_shared

    assert is_shared(rows=1000, steps=500)
    assert not is_shared(rows=1000, steps=10**7)
    assert not is_shared(rows=1000, steps=None)
    assert not is_shared(rows=10**6, steps=500)


@pytest.mark.parametrize("cores", [1, 2, 16])
def test_many_cores_do_not_make_a_larger_job_small(cores, monkeypatch):
    device = mock_device(monkeypatch, "AVX2", max_compute_units=cores)
    jobs = (job_of([10, 64, 32, 1], rows, members=30, expected_steps=500) for rows in (200, 3000))
    assert [choice(device, job) for job in jobs] == ["epoch_cpu", "fused_cpu"]


def test_a_trainer_counts_the_batches_of_its_expected_iterations(monkeypatch):
    instead_of_building(monkeypatch, lambda *_: None)
    net, data = eg.FlatNetwork([10, 64, 1]), eg.Dataset(np.ones((64_000, 10)), np.ones(64_000))
    options = {"device": mock_device(monkeypatch, "AVX2"), "method": "adam", "batch_size": 64}
    assert eg.Trainer(net, data, expected_iterations=1, **options).engine == "epoch_cpu"
    assert eg.Trainer(net, data, expected_iterations=5000, **options).engine == "fused_cpu"
    with pytest.raises(eg.OptionError, match="expected_iterations"):
        eg.Trainer(net, data, expected_iterations=0, **options)


@pytest.mark.parametrize("precision", ["half", "float32"])
def test_dropout_leaves_a_wide_network_on_tensor_cores(precision, monkeypatch):
    device, job = mock_device(monkeypatch, "H100"), job_of([512, 1024, 1024, 10], 4096, precision, is_batched=True)
    assert choice(device, job) == choice(device, replace(job, dropout=0.1)) == "layered_tensor"


@pytest.mark.parametrize("model", ["H100", "plain GPU"])
@pytest.mark.parametrize(("sizes", "loss"), [([4, 16, 9], eg.MSSSIM((3, 3))), ([8] * 32, None)], ids=["image", "deep"])
def test_a_gpu_never_gets_a_kernel_for_cpus(sizes, loss, model, monkeypatch):
    """Not even as the last resort, if the others fail to build."""
    job = job_of(sizes, 256, loss=loss, is_batched=True, dropout=0.1)
    assert {*ranked_offers(mock_device(monkeypatch, model), job)} <= {"layered", "layered_tensor"}


def test_a_job_that_no_engine_takes_gets_every_reason(monkeypatch):
    with pytest.raises(eg.OptionError, match=r"fused_gpu does not .*; layered does not .* over 1,024 outputs"):
        ranked_offers(mock_device(monkeypatch, "plain GPU"), job_of([2, 1026], 10, loss="gaussian"))


@pytest.mark.parametrize(("members", "is_relayed"), [(1, True), (17, False)])
def test_stages_are_relayed_unless_members_would_wait_for_each_other(members, is_relayed, monkeypatch):
    instead_of_building(monkeypatch, lambda *_: None)
    nets = [eg.FlatNetwork([64, 240, 400, 240, 5]) for _ in range(members)]
    place = {"device": mock_device(monkeypatch, "H100"), "engine": "layered_tensor", "precision": "half"}
    trainer = eg.EnsembleTrainer(nets, eg.Dataset(np.ones((900, 64)), np.ones((900, 5))), **place)
    assert trainer._recovery.optimizer.engine._plan.is_relayed == is_relayed


@pytest.mark.parametrize(("sizes", "columns"), [([31, 43, 33, 3], 64), ([512, 1024, 1024, 1024], 128)])
def test_tiles_are_no_wider_than_the_layers_can_fill(sizes, columns, monkeypatch):
    best, *_ = ranked_offers(mock_device(monkeypatch, "H100"), job_of(sizes, 90_000, "half"))["layered_tensor"]
    _, _, plan, _ = best.make.args
    assert max(run.tiles.n for run in plan.runs) == columns


@pytest.mark.parametrize(("memory_limit", "engine"), [(None, "epoch_"), (1 << 24, "layered_tensor")])
def test_streamed_rows_move_half_precision_to_an_engine_that_keeps_it(memory_limit, engine, monkeypatch):
    instead_of_building(monkeypatch, lambda *_: None)
    net, data = eg.FlatNetwork([48, 256, 256, 1]), eg.Dataset(np.ones((200_000, 48), np.float32), np.ones(200_000))
    options = {"method": "adam", "batch_size": 256, "precision": "half", "memory_limit": memory_limit}
    trainer = eg.Trainer(net, data, device=mock_device(monkeypatch, "H100"), **options)
    assert (trainer.engine[: len(engine)], trainer.precision) == (engine, "half")
