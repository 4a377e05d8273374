"""What was written with an earlier release, or against it, still works."""

import io
import json
import pickle

import pytest
from freeze import COMMANDS, DATA, PARCELS, answer, encoded_rows_answer, file_answer, interface, lay_out_inputs
from numpy.testing import assert_allclose

from encogpy import Embedding, FlatNetwork, load

RELEASES = sorted((DATA / "releases").iterdir())
# The deliberate breaks. These defaults are None now, and effort="quick" brings them back.
LEFT_TO_THE_EFFORT = {"encogpy.fit": {"effort = 'quick'", "hidden = (64, 32)", "activation = 'tanh'"}} | {
    f"encogpy.sklearn.{name}": {"effort = 'quick'", "hidden_layer_sizes at 0 = (64, 32)", "activation at 1 = 'tanh'"}
    for name in ("MLPClassifier", "MLPRegressor")
}
# These have moved from the networks to the `TableModel` that `fit` returns.
OF_TABLE_MODELS = ("score", "scores", "importance", "partial_dependence", "explain", "refit")
# These defaults are "auto" and no columns now. None is still taken, and means the same.
LEFT_TO_THE_TABLE = {"split = None", "time at 3 = None", "series at 6 = None"}
# The manual showed how to make these, and none of the members by which the engines use them.
MADE_ONLY = ("Huber", "Quantile", "MSSSIM", "MixLoss", "Embedding")
# A network that never improved now gives way to the baseline, a logarithm to the mean, and two recipes to many.
FINISHED_OTHERWISE = ("unfinished-fit.h5", "unfinished-good-fit.h5", "unfinished-log-fit.h5")
# Its further epochs take the rows in today's order.
RESHUFFLED = ("0.3.0", "unfinished-train.h5")
on_releases = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def stored(release, name):
    return json.loads((release / f"{name}.json").read_text())


def pickles_of(release):
    return pickle.loads((release / "objects.pickle").read_bytes())


def assert_same(found, expected):
    for value, right in zip(found, expected, strict=True):
        if isinstance(right, str):
            assert value == right
        else:
            assert_allclose(value, right, rtol=1e-7, atol=1e-12, equal_nan=False)


@on_releases
def test_every_documented_name_argument_and_flag_is_still_there(release):
    now = interface()
    for name, entries in stored(release, "interface").items():
        if name.startswith(tuple(f"encogpy.{kind}." for kind in MADE_ONLY)):
            continue
        if name.startswith(("encogpy.FlatNetwork.", "encogpy.Ensemble.")) and name.endswith(OF_TABLE_MODELS):
            name = f"encogpy.TableModel.{name.split('.')[-1]}"
        assert name in now
        assert not set(entries) - set(now[name]) - LEFT_TO_THE_EFFORT.get(name, set()) - LEFT_TO_THE_TABLE, name
        if " " not in name and name != "encogpy.Encoding":  # Only `fit` makes one.
            assert all(" = " in entry or entry.startswith("is a ") for entry in set(now[name]) - set(entries)), name


@pytest.mark.parametrize(
    ("release", "name"),
    [pytest.param(release, name, id=f"{release.name}-{name}") for release in RELEASES for name in pickles_of(release)],
)
def test_a_pickle_opens_and_answers_as_it_did(release, name):
    thing, expected = pickle.loads(pickles_of(release)[name]), stored(release, "answers")[name]
    again = pickle.loads(pickle.dumps(thing))
    assert_same(answer(name, thing), expected)
    assert_same(answer(name, again), expected)


@pytest.mark.parametrize(
    ("release", "name"),
    [
        pytest.param(release, name, id=f"{release.name}-{name}")
        for release in RELEASES
        for name in COMMANDS
        if name in stored(release, "answers")
    ],
)
def test_a_file_predicts_and_resumes_as_it_did(release, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out_inputs()
    found, expected = file_answer(release / name), stored(release, "answers")[name]
    if name in FINISHED_OTHERWISE or (release.name, name) == RESHUFFLED:
        # What the file predicts, and that it is finished with the same status and number of held-out rows.
        end = next(place for place, entry in enumerate(expected) if isinstance(entry, str)) + 1
        found, expected = found[:end], expected[:end]
    elif name == "unfinished-good-fit.h5":
        # The finished model gets today's background, so its explanation differs.
        del found[-3], expected[-3]
    assert_same(found, expected)


def test_a_fit_whose_recipes_have_changed_starts_again(command):
    lay_out_inputs()
    line = f"train {RELEASES[1] / 'unfinished-good-fit.h5'} {{}} -o finished.h5 --device numpy"
    PARCELS[1:].to_csv("fewer.csv", index=False)
    assert "other rows" in command(line.format("fewer.csv"), status=2).err
    assert "It starts again" in command(line.format("parcels.csv")).err
    assert command(COMMANDS["unfinished-good-fit.h5"] + " -o anew.h5").out
    assert_allclose(load("finished.h5")[0].weights, load("anew.h5")[0].weights)


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda release: release.name)
def test_stored_encoded_rows_are_not_encoded_again(release):
    assert_same(encoded_rows_answer(release), stored(release, "answers")["encoded-rows.h5"])


class UsersNetwork(FlatNetwork):
    pass


class UsersEmbedding(Embedding):
    pass


@pytest.mark.parametrize(
    ("release", "name", "subclass"),
    [("0.3.0", "network", UsersNetwork), ("0.4.0", "network", UsersNetwork), ("0.4.0", "embedding", UsersEmbedding)],
)
def test_a_pickle_of_a_users_subclass_answers_as_it_did(release, name, subclass):
    class AsIfSubclassed(pickle.Unpickler):
        def find_class(self, module, kind):
            return subclass if kind == subclass.__base__.__name__ else super().find_class(module, kind)

    folder = DATA / "releases" / release
    thing = AsIfSubclassed(io.BytesIO(pickles_of(folder)[name])).load()
    assert type(thing) is subclass
    assert_same(answer(name, thing), stored(folder, "answers")[name])
