"""Models of tables with free text."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

import encogpy as eg
from encogpy.nn.bundle import provenance_of

WORDS = [f"{a}{b}{c}" for a in "bdfgklmnpr" for b in "aeiou" for c in ("xa", "zo", "vi", "qu")]
SHORT = {"iterations": 6, "hidden": 16, "ensemble": 2, "device": "numpy", "verbose": False}


def reviews(count, seed=0):
    """Only a pair of words tells "not good" from "good"."""
    random = np.random.default_rng(seed)
    is_good, is_negated, size = random.random(count) < 0.5, random.random(count) < 0.5, random.normal(size=count)
    verdicts = np.char.add(np.where(is_negated, "not ", "very "), np.where(is_good, "good", "bad"))
    texts = [
        f"{' '.join(random.choice(WORDS, 4))} {verdict} {' '.join(random.choice(WORDS, 3))}" for verdict in verdicts
    ]
    return pd.DataFrame({"review": texts, "size": size, "stars": 3.0 + 2 * (is_good ^ is_negated) + 0.3 * size})


@pytest.fixture(scope="module")
def table():
    rows = reviews(500)
    rows.loc[:3, "review"] += " fourtimes"
    rows.loc[10:18, "review"] = "copied confession"
    rows.loc[20:22, "review"] = None
    return rows


@pytest.fixture(scope="module")
def model(table):
    return eg.fit(table, "stars", **SHORT)


def test_text_is_found_and_pairs_of_words_are_learnt(model):
    new = reviews(200, seed=1)
    assert model.encoding.inputs == ("review", "size")
    assert np.sqrt(np.mean((model.predict(new)[:, 0] - new["stars"]) ** 2)) < 0.35
    assert_close(model.predict(new[:1]), model.predict(new)[:1], 1e-12)
    assert_array_equal(model.predict(new.assign(review=new["review"].str.upper())), model.predict(new))
    blank = model.predict({"review": [None, "", "never seen"], "size": [0, 0, 0]})
    assert np.all((blank > 2.5) & (blank < 5.5))
    assert model.predict(new[:0]).shape == (0, 1)
    assert np.isfinite(model.predict_interval(new[:3])).all()


def test_texts_that_the_model_cannot_read_are_named(model):
    new = reviews(50, seed=1)
    new.loc[0, "review"] += " with three novelties"
    model.predict(new)
    new.loc[[7, 9], "review"] = "der Tisch ist leider very kaputt angekommen"
    with pytest.warns(eg.EncogWarning, match=r"'review' has mostly unseen words in 2 rows \(such as 'der Tisch"):
        model.predict(new)


def test_a_missing_text_is_named_unless_training_had_some(model):
    new = reviews(3, seed=1).assign(review=[None, "", "very good"])
    model.predict(new)
    with pytest.warns(eg.EncogWarning, match="'review' has a missing value in 2 rows"):
        eg.fit(reviews(100), "stars", **SHORT).predict(new)


def test_it_is_one_column_in_explanations(model, table):
    effects = model.explain(table[:5])
    assert list(effects) == ["base", "review", "size"]
    assert_close(effects.sum(axis=1).to_numpy(), model.predict(table[:5])[:, 0], 1e-5)
    assert list(model.importance(table).index) == ["review", "size"]
    means = model.partial_dependence(table, "review", ["baxa very good dexa", "baxa not good dexa"])["stars"]
    assert means[0] > means[1] + 1
    with pytest.raises(eg.OptionError, match="free text"):
        model.partial_dependence(table, "review")


def test_it_is_stored_whole_but_no_rare_word_and_no_row(model, table, tmp_path):
    eg.save(model, tmp_path / "model.h5")
    for stored in (eg.load(tmp_path / "model.h5"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(stored.predict(table), model.predict(table))
        assert stored.encoding.digest == model.encoding.digest
    for contents in ((tmp_path / "model.h5").read_bytes(), pickle.dumps(model)):
        assert b"not good" in contents
        assert b"fourtimes" not in contents
        assert b"confession" not in contents
    place = model.encoding.input_places[0]
    kept, rows = provenance_of(model).background[:, place], model.encoding.dataset(table).x[:, place]
    assert np.abs(kept[:, None, 4:] - rows[rows[:, 4:].any(axis=1), 4:]).max(axis=2).min() > 0.01


@pytest.mark.parametrize("place", [0, 1, 2, 6])
def test_a_damaged_embedding_is_refused(place, model, tmp_path):
    eg.save(model, tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        file["encoding/columns/numbers"][place] = -7
        file["encoding/columns/numbers"].attrs.pop("encogpy_crc32", None)
    with pytest.raises(eg.ModelFileError, match="review"):
        eg.load(tmp_path / "model.h5")


@pytest.mark.parametrize("suffix", ["onnx", "c"])
def test_the_exports_refuse_it_by_name(suffix, model, tmp_path):
    with pytest.raises(eg.ModelFileError, match="no free text, and 'review'"):
        eg.save(model, tmp_path / f"model.{suffix}")


def test_text_that_says_nothing_does_not_flatter_the_scores():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(
        {"note": [" ".join(random.choice(WORDS, 12)) for _ in range(600)], "is_late": random.integers(2, size=600)}
    )
    held_out = eg.fit(noise, "is_late", **SHORT | {"ensemble": 5}).held_out_predictions
    assert roc_auc_score(noise["is_late"], held_out["is_late_1"]) < 0.57


def test_many_classes_each_have_their_words():
    random = np.random.default_rng(0)
    topics = random.integers(20, size=900)
    texts = [
        " ".join([*random.choice(WORDS[:140], 6), WORDS[140 + 3 * topic + random.integers(3)]]) for topic in topics
    ]
    assert (
        eg.fit({"text": texts, "topic": [f"t{topic}" for topic in topics]}, "topic", **SHORT).scores["accuracy"] > 0.9
    )


def test_plain_networks_take_it_if_asked_and_so_does_a_refit(table, command):
    table.to_csv("reviews.csv", index=False)
    fit = "fit reviews.csv --target stars -o m.h5 --effort quick --iterations 30 --hidden 8 --ensemble 1 --device numpy"
    assert "'review' needs it for its words" in command(fit).err
    assert "pairs of words" in command(f"{fit} --text review").err
    assert eg.load("m.h5").refit(reviews(200, seed=2), device="numpy", verbose=False).scores["r2"] > 0.5
    assert "two uses" in command(f"{fit} --text stars", status=2).err
