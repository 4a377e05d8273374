"""An assignment or an option that would do nothing, or stall the training, is refused."""

import numpy as np
import pytest
from cases import regression
from numpy.testing import assert_array_equal

import encogpy as eg
from encogpy.cluster import KMeans
from encogpy.training import part_trainer


def trainer(**options):
    return eg.Trainer(*regression(), device="numpy", seed=0, **options)


@pytest.mark.parametrize(
    ("make", "name", "advice"),
    [
        (lambda: trainer(method="adam"), "lr", "Set trainer.learning_rate"),
        (trainer, "learningrate", "Did you mean learning_rate"),
        (trainer, "patience", "make a new one"),
        (trainer, "iteration", "make a new one"),
        (lambda: eg.EnsembleTrainer([regression()[0]], regression()[1], device="numpy"), "lr", "learning_rate"),
        (eg.Adam, "learning_rate", "set trainer.learning_rate"),
        (eg.Rprop, "lr", "Make a new Rprop"),
        (eg.Huber, "delta", "Make a new Huber"),
        (lambda: eg.Cosine(5), "iterations", "Make a new Cosine"),
        (lambda: eg.Activation("sin"), "frequency", "Make a new Activation"),
        (lambda: eg.Embedding(regression()[1].x), "waves", "Make a new Embedding"),
        (lambda: regression()[1], "x", "in place"),
        (lambda: regression()[1], "weights", "sample_weight="),
        (lambda: regression()[0], "weight", "Did you mean weights"),
        (lambda: regression()[0], "activation", "arguments of FlatNetwork"),
        (lambda: eg.Ensemble([regression()[0]]), "weights", "each of its members"),
        (KMeans, "n_cluster", "Did you mean n_clusters"),
        (KMeans, "k", "parameters are n_clusters"),
    ],
)
def test_an_assignment_without_effect_is_refused_with_advice(make, name, advice):
    thing = make()
    with pytest.raises(eg.OptionError, match=advice) as raised:
        setattr(thing, name, 0.1)
    assert isinstance(raised.value, AttributeError)


def test_an_array_can_be_edited_by_an_operator():
    data = regression()[1]
    data.x *= 2
    assert_array_equal(data.x, 2 * regression()[1].x)


def test_shuffle_is_a_flag():
    with pytest.raises(eg.OptionError, match="shuffle must be True or False"):
        trainer(shuffle="no")


@pytest.mark.parametrize("options", [{}, {"method": "rprop-"}, {"method": eg.Rprop(initial_step=0.1)}])
def test_rprop_refuses_dropout(options):
    with pytest.raises(eg.OptionError, match=r"RPROP .* dropout"):
        trainer(dropout=0.1, **options)
    with pytest.raises(eg.OptionError, match=r"RPROP .* dropout"):
        eg.EnsembleTrainer([regression()[0], regression()[0]], regression()[1], dropout=[0, 0.1], **options)


def test_a_checkpoint_of_rprop_with_dropout_still_resumes(monkeypatch, tmp_path):
    with monkeypatch.context() as as_in_release_0_4:
        as_in_release_0_4.setattr(part_trainer, "require_steady_signs", lambda config: None)
        unbroken = trainer(dropout=0.1)
    unbroken.iterate(2)
    unbroken.save(tmp_path / "run.h5")
    assert eg.Trainer.resume(tmp_path / "run.h5", regression()[1], "numpy").iterate(2) == unbroken.iterate(2)


def test_rprop_says_once_that_mini_batches_have_stalled_it():
    stalled = trainer(batch_size=2)
    with pytest.warns(eg.EncogWarning, match="stopped learning"):
        stalled.iterate(10)
    before = stalled.net.weights.copy()
    stalled.iterate(12)
    assert np.median(np.abs(stalled.net.weights - before)) < 1e-3
