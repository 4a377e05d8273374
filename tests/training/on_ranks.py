"""What each rank does for test_mpi.py, under `python -m mpi4py`, so that a failed assertion ends the job."""

import sys

import numpy as np
import pytest
from cases import METHODS, assert_close, regression
from mpi4py import MPI
from numpy.testing import assert_array_equal

import encogpy as eg

WORLD = MPI.COMM_WORLD
RANK, LAST = WORLD.rank, WORLD.size - 1
ROWS = 3000
# With three ranks, the first has no rows.
CUTS = {2: [0, 700, ROWS], 3: [0, 0, 700, ROWS]}[WORLD.size]
RANK_ROWS = slice(*CUTS[RANK : RANK + 2])
PLAIN = regression(ROWS)[1]
DATA = eg.Dataset(PLAIN.x, PLAIN.y, sample_weight=np.r_[np.ones(700), np.arange(ROWS - 700) % 3 * 5])
# Only the last rank has row weights.
SHARE = (DATA if RANK == LAST else PLAIN).take(RANK_ROWS)
VALIDATION = regression(seed=1)[1]


def assert_identical(values):
    for other in WORLD.allgather(values):
        assert_array_equal(values, other)


def gradients(place):
    for data in (SHARE, SHARE if len(SHARE) else None):
        # The first rank's weights count.
        shared = eg.Trainer(regression(seed=RANK)[0], data, comm=WORLD, l2=0.01, **place)
        alone = eg.Trainer(regression()[0], DATA, device="numpy", l2=0.01)
        for rows in ((0, None), (650, 100), (5, 5)):
            for actual, expected in zip(shared.evaluate(*rows), alone.evaluate(*rows), strict=True):
                assert_close(actual, expected, 1e-5)
    shared.iterate(30)
    assert_identical(shared.net.weights)
    shared.net.weights[0] = 7 if RANK == LAST else shared.net.weights[0]
    shared.evaluate()
    assert shared.net.weights[0] == 7
    assert shared.fit(10, callback=(lambda now: now.iteration == 33) if RANK == LAST else None).iterations == 3


def methods(place):
    recipes = [{"method": method} for method in (*METHODS, eg.LevenbergMarquardt(bayesian=True))]
    recipes += [{"method": "adam", "batch_size": 400, "shuffle": shuffle} for shuffle in (True, False)]
    recipes += [{"method": "adam", "batch_size": 400, "memory_limit": 90_000}]
    member_weights = np.random.default_rng(0).integers(3, size=(2, ROWS))
    for recipe in recipes:
        results = []
        for data, validation, rows, more in (
            (SHARE, VALIDATION if RANK == LAST else None, RANK_ROWS, {"comm": WORLD, **place}),
            (DATA, VALIDATION, slice(None), {"device": "numpy"}),
        ):
            nets = [regression(seed=seed)[0] for seed in range(2)]
            options = {"sample_weight": member_weights[:, rows], "precision": "float64", "seed": 1, **recipe, **more}
            found = eg.EnsembleTrainer(nets, data, **options).fit(4, validation=validation)
            results.append(
                np.hstack(
                    [
                        [result.loss, result.validation_loss, *net.weights]
                        for result, net in zip(found, nets, strict=True)
                    ]
                )
            )
        assert_identical(results[0])
        assert_close(*results, 1e-7)


def embedding_and_dropout(place):
    results, embedding = [], eg.Embedding(PLAIN.x, ramps=4, waves=3)
    method = eg.Adam(0.01, weight_decay=0.1, schedule=eg.Cosine(3, 0.1))
    shared = {"comm": WORLD, "device": place["device"]}
    layered = shared if place["device"] == "numpy" else {**shared, "engine": "layered"}
    for data, more in ((SHARE, shared), (SHARE, layered), (DATA, {"device": "numpy"})):
        net = eg.FlatNetwork([3, 9, 2], embedding=embedding, seed=0)
        eg.Trainer(net, data, method=method, batch_size=400, dropout=0.3, precision="float64", seed=1, **more).fit(2)
        results.append(net.weights)
    for weights in results[:2]:
        assert_identical(weights)
        assert_close(weights, results[2], 1e-7)


def checkpoints(place):
    member_weights, nets = (
        np.random.default_rng(0).integers(3, size=(2, ROWS)),
        [regression(seed=s)[0] for s in range(2)],
    )
    options = {"method": "adam", "batch_size": 400, "sample_weight": member_weights[:, RANK_ROWS], "comm": WORLD}
    trainer = eg.EnsembleTrainer(nets, SHARE, **options, **place)
    trainer.fit(2, checkpoint="run.h5" if RANK == 0 else "never.h5")
    resumed = eg.EnsembleTrainer.resume("run.h5", SHARE, comm=WORLD, **place)
    alone = eg.EnsembleTrainer.resume("run.h5", DATA, "numpy")
    assert_array_equal(losses := trainer.iterate(2), resumed.iterate(2))
    assert_close(losses, alone.iterate(2), 1e-5)


def errors(place):
    def trainer(data=SHARE, **options):
        return eg.Trainer(regression()[0], data, comm=WORLD, **place, **options)

    def fails(_):
        if RANK == LAST:
            raise ZeroDivisionError("a mistake in a callback")

    narrow = eg.Dataset(SHARE.x[:, :2], SHARE.y) if RANK == LAST else SHARE
    for action, kind, message in (
        (lambda: trainer(narrow), eg.DataError, "x has 2 columns"),
        (lambda: trainer().fit(5, validation=narrow), eg.DataError, "x has 2 columns"),
        (lambda: trainer(l2=RANK), eg.OptionError, "same options"),
        (lambda: trainer(batch_size=RANK), eg.OptionError, "batch_size must be"),
        (lambda: trainer().iterate(1 + RANK), eg.OptionError, "same number of iterations"),
        (lambda: trainer(None), eg.DataError, "from 1 to"),
        (lambda: trainer().fit(5, callback=fails), (ZeroDivisionError, eg.EncogError), "a mistake in a callback"),
        (lambda: trainer().fit(5, checkpoint="absent/run.h5"), eg.ModelFileError, "does not exist"),
        (lambda: trainer(method=eg.Backprop(1e6)).iterate(200), eg.DivergenceError, "diverged"),
    ):
        with pytest.raises(kind, match=message):
            action()


if __name__ == "__main__":
    device = sys.argv[1:][RANK % len(sys.argv[1:])]
    for check in (gradients, methods, embedding_and_dropout, checkpoints, errors):
        check({"device": device, "engine": "auto" if device == "numpy" else "general"})
