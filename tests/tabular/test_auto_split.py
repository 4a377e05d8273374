"""The split follows the table: subjects stay together, and rows in date order are scored by later ones."""

import pickle
import uuid

import numpy as np
import pandas as pd
import pytest
from cases import swept
from numpy.testing import assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import encogpy as eg
from encogpy.sklearn import MLPRegressor
from encogpy.tables.in_memory import as_table
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import group_folds, join_groups

QUICK = {"effort": "quick", "device": "numpy", "hidden": 8, "iterations": 30, "verbose": False}
GOOD = QUICK | {"effort": "good", "ensemble": 3, "iterations": 2}
FORMS = {
    "number": lambda who: who + 1000,
    "serial": lambda who: [f"P{one:04}" for one in who],
    "address": lambda who: [f"user{one}@corp.example" for one in who],
    "phone": lambda who: [f"+44 20 7946 {one:04}" for one in who],
    "uuid": lambda who: [str(uuid.UUID(int=int(one) * 7**40)) for one in who],
}


def subjects(name="patient_id", form="number", count=60, size=8, *, copies=True, effect=1.0, shuffled=True):
    """A table with groups of unequal sizes, and each row's group. `effect` is their part of the target's variance."""
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(count), random.integers(1, 2 * size, count))
    who = random.permutation(who) if shuffled else who
    noise = random.normal(size=(len(who), 4))
    x = random.normal(size=(count, 3))[who] + 0.02 * noise[:, :3] if copies else noise[:, :3]
    y = effect**0.5 * random.normal(size=count)[who] + (1 - effect) ** 0.5 * noise[:, 3]
    return pd.DataFrame(x, columns=list("abc")).assign(**{name: FORMS[form](who)}, y=y), who


def dated(rows=200, step="D", name="day"):
    random = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=rows, freq=step)
    return pd.DataFrame({name: days, "x": random.normal(size=rows), "y": random.normal(size=rows).cumsum()})


def problem(table, **given):
    return Problem(as_table(table), None, FitSettings(target="y", effort="good", **given))


def held_out(made):
    """Members by rows, in the table's order."""
    return made.split.held_out[:, np.argsort(made.split.order)]


def stay_together(made, groups):
    groups = np.asarray(groups)
    return not any(np.isin(groups[rows], groups[~rows]).any() for rows in held_out(made))


def holds_out_the_latest(made, days):
    days, late = np.asarray(days), held_out(made)[0]
    return days[late].min() > days[~late].max() and 0.15 < late.mean() < 0.3


@pytest.mark.parametrize("shuffled", [True, False])
@pytest.mark.parametrize(
    ("name", "form", "kind"),
    [
        ("patient_id", "number", {}),
        ("PatientID", "serial", {"copies": False, "effect": 0.1}),
        ("subject", "number", {"count": 8, "size": 40}),
        ("id_customer", "number", {"count": 400, "size": 3, "copies": False, "effect": 0.3}),
        ("userid", "uuid", {"size": 30}),
        ("id", "number", {"size": 2}),
        ("contact", "address", {"count": 300, "copies": False}),
        ("contact", "phone", {"copies": False}),
        ("device_id", "serial", {"effect": 0.7}),
        ("plot_id", "number", {"copies": False}),
        ("token", "uuid", {"copies": False}),
        ("Proband_in", "serial", {}),
        ("x3", "number", {}),
        ("participant", "number", {"copies": False, "effect": 0.4}),
    ],
)
def test_a_subject_is_held_out_whole_and_is_no_input(name, form, kind, shuffled):
    table, who = subjects(name, form, shuffled=shuffled, **kind)
    made = problem(table)
    assert stay_together(made, who)
    assert list(made.encoding.inputs) == ["a", "b", "c"]
    assert repr(name) in made.split_reason


@pytest.mark.parametrize("shuffled", [True, False])
@pytest.mark.parametrize(
    ("name", "form", "kind"),
    [
        ("store_id", "number", {"copies": False, "effect": 0.99}),
        ("product", "serial", {"count": 300, "effect": 0.9}),
        ("postcode", "serial", {"count": 300, "effect": 0.9}),
        ("MGR_ID", "serial", {"count": 300, "effect": 0.6}),
        ("code", "serial", {"count": 300, "copies": False, "effect": 0.99}),
        ("device_id", "number", {"copies": False, "effect": 0.6}),
        ("user_id", "number", {"size": 40, "copies": False, "effect": 0.2}),
        ("customer_type", "serial", {"copies": False}),
        ("subject", "serial", {"count": 4, "size": 50, "copies": False}),
        ("cost_per_patient", "number", {"copies": False}),
    ],
)
def test_a_label_that_new_rows_will_share_stays_an_input(name, form, kind, shuffled):
    made = problem(subjects(name, form, shuffled=shuffled, **kind)[0])
    assert made.split.description.endswith("random folds")
    assert name in made.encoding.inputs


def test_a_number_that_all_else_follows_smoothly_is_no_identifier():
    dose = np.repeat(np.arange(40), 5)
    table = pd.DataFrame({"dose": dose, "a": dose**2.0, "b": np.sqrt(dose), "y": np.sin(dose / 9)})
    assert "dose" in problem(table).encoding.inputs


@pytest.mark.parametrize("slope", [0, 1])
def test_a_count_of_people_is_no_identifier(slope):
    random = np.random.default_rng(0)
    count, x, noise = random.poisson(4, 500), *random.normal(size=(2, 500))
    assert (
        "passenger" in problem(pd.DataFrame({"passenger": count, "x": x, "y": slope * count + noise})).encoding.inputs
    )


def test_an_index_of_dates_orders_the_rows():
    table = dated().set_index("day").tz_localize("Europe/Paris")[::-1]
    table.iloc[:3, -1] = np.nan
    made = problem(table)
    assert holds_out_the_latest(made, table.index[3:])
    assert list(made.encoding.inputs) == ["x"]


@pytest.mark.parametrize("unknown", [None, "unknown"])
def test_rows_of_no_known_subject_are_dealt_out_alone(unknown):
    table, who = subjects(form="serial", size=4, count=100)
    table.loc[who < 40, "patient_id"] = unknown
    table.loc[::2, "patient_id"] = table["patient_id"][::2].str.lower() if unknown is None else table["patient_id"][::2]
    made = problem(table)
    assert stay_together(made, np.where(who < 40, -1 - np.arange(len(who)), who))
    assert np.ptp(held_out(made).sum(axis=1)) <= 2


def test_nested_identifiers_are_joined_and_crossed_ones_are_not():
    table, who = subjects(size=5)
    assert stay_together(problem(table.assign(household_id=who // 3)), who // 3)
    crossed = problem(table.assign(session_id=np.arange(len(who)) % 50))
    assert stay_together(crossed, who)
    assert list(crossed.encoding.inputs) == ["a", "b", "c"]


def test_the_user_overrules():
    table, who = subjects()
    assert stay_together(problem(table, ignore="patient_id"), who)
    for given, is_input in (({"split": "random"}, False), ({"categorical": "patient_id"}, True)):
        made = problem(table, **given)
        assert not stay_together(made, who)
        assert ("patient_id" in made.encoding.inputs) == is_input
    assert problem(dated(), split="random").split.description.endswith("random folds")


def test_joined_groups_are_the_connected_components():
    first, second = np.random.default_rng(0).integers(0, 600, (2, 500))
    links = coo_array((np.ones(500), (first, 600 + second)), shape=(1200, 1200))
    expected = connected_components(links, directed=False)[1][first]
    joined = join_groups(first, second)
    assert_array_equal(joined[:, None] == joined, expected[:, None] == expected)


def test_every_fold_of_groups_gets_its_part_of_a_rare_class():
    groups = np.repeat(np.arange(100), 4)
    classes = (groups % 10 == 3).astype(int)
    folds = group_folds(groups, np.random.default_rng(0), 5, classes)
    assert_array_equal(np.bincount(folds, classes), 8)
    assert_array_equal(np.bincount(folds), 80)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda table: table,
        lambda table: table[::-1],
        lambda table: table.assign(day=table["day"].dt.strftime("%d/%m/%Y")),
        lambda table: table.assign(day=table["day"].dt.strftime("%Y%m%d").astype(int)),
        lambda table: table.assign(day=table["day"].astype("datetime64[ms]").astype(int)),
        lambda table: table.assign(day=table["day"].mask(table.index % 17 == 3)),
        lambda table: table.iloc[np.argsort(table.index + np.random.default_rng(0).normal(0, 5, len(table)))],
        lambda table: pd.concat([table.assign(store_id=store, y=table["y"] + store) for store in range(4)]),
        lambda table: table.assign(birth_date=table["day"].sample(frac=1, random_state=0).to_numpy()),
    ],
    ids=["oldest", "newest", "text", "digits", "unix", "missing", "nearly", "panel", "two dates"],
)
def test_rows_in_date_order_are_scored_by_the_latest_and_keep_their_date(arrange):
    table = arrange(dated())
    made = problem(table)
    assert holds_out_the_latest(made, table.index)
    for trained_on in (made, made.on_all_rows()):
        assert set(trained_on.encoding.inputs) == set(table) - {"y"}
    assert not held_out(made.on_all_rows()).all(axis=0).any()


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (dated().sample(frac=1, random_state=0), ""),
        (dated(name="DateOfBirth"), ""),
        (dated().assign(day=np.arange(200) / 10), ""),
        (dated(30), "too few rows"),
        (dated().assign(y=np.repeat(["a", "b", "c", "d"], 50)), "classes"),
    ],
    ids=["shuffled", "birth", "axis", "small", "by class"],
)
def test_other_dated_tables_keep_a_random_split(table, reason):
    made = problem(table)
    assert made.split.description.endswith("random folds")
    assert reason in made.split_reason
    assert bool(reason) == bool(made.split_reason)


@pytest.mark.parametrize(("step", "effect", "is_grouped"), [("37min", 0, True), ("D", 0.9, True), ("D", 0, False)])
def test_rows_of_one_moment_stay_together(step, effect, is_grouped):
    table, who = subjects("at", copies=False, effect=effect)
    table["at"] = pd.date_range("2020-01-01", periods=60, freq=step)[who]
    made = problem(table)
    assert stay_together(made, who) == is_grouped
    assert "at" in made.encoding.inputs
    in_order = problem(table := table.sort_values("at"))
    assert holds_out_the_latest(in_order, table["at"])
    assert stay_together(in_order.on_all_rows(), table["at"]) == is_grouped


def test_subjects_with_dates_are_split_by_what_would_flatter():
    table, who = subjects(shuffled=False)
    start, rows = pd.Timestamp("2020-01-01"), np.arange(len(who))
    visits = table.groupby("patient_id").cumcount()

    passing = table.assign(day=start + pd.to_timedelta(10 * who + 2 * visits, "D")).sort_values("day")
    made = problem(passing)
    assert made.split.description == "the last fifth by 'day'"
    assert stay_together(made, passing["patient_id"])
    assert stay_together(made.on_all_rows(), passing["patient_id"])

    days = np.random.default_rng(1).permutation(rows)
    staying = table.assign(day=start + pd.to_timedelta(days, "D")).sort_values("day")
    assert stay_together(problem(staying), staying["patient_id"])
    assert holds_out_the_latest(problem(staying.assign(y=0.1 * staying["y"] + rows / 100)), staying["day"])


@pytest.mark.parametrize("effort", swept(["quick", "good"], 0))
def test_noise_in_groups_scores_as_noise(effort):
    table = subjects(count=100, size=3)[0]
    table["y"] = table["y"] > 0
    options = QUICK | {"effort": effort, "hidden": 16, "iterations": 60, "l2": 1e-4}
    assert eg.fit(table, "y", split="random", **options).scores["roc_auc"] > 0.62
    assert eg.fit(table, "y", **options).scores["roc_auc"] == pytest.approx(0.5, abs=0.12)


def test_the_report_and_the_model_say_why_and_refit_finds_it_again(capsys, tmp_path):
    for table, split in ((subjects()[0], "5 folds by 'patient_id'"), (dated(), "the last fifth by 'day'")):
        eg.save(eg.fit(table, "y", **QUICK | {"verbose": True, "iterations": 2}), tmp_path / "m.h5")
        model = eg.load(tmp_path / "m.h5")
        assert f"Held out: {split}, since {model.scores['split_reason']}." in capsys.readouterr().err
        assert model.scores["split"] == model.refit(table, verbose=False, device="numpy").scores["split"] == split


@pytest.mark.parametrize(
    ("count", "given"),
    swept([(210, {}), (12, {"split": "random"}), (12, {"validation": subjects("who", "address")[0]})], 1),
)
def test_no_address_is_stored(count, given, tmp_path):
    model = eg.fit(subjects("who", "address", count, 3)[0], "y", **GOOD | given)
    for name in ("m.h5", "m.c"):
        eg.save(model, tmp_path / name)
        assert b"corp.example" not in (tmp_path / name).read_bytes()
    assert b"corp.example" not in pickle.dumps(model)
    assert list(model.encoding.inputs) == ["a", "b", "c"]


def test_an_estimator_keeps_no_address_and_all_its_numbers_and_rows():
    table, who = subjects("who", "address")
    x = table.drop(columns="y").assign(patient_id=who)
    estimator = MLPRegressor((4,), max_iter=2, effort="quick", device="numpy").fit(x, table["y"])
    assert list(estimator.model_.encoding.inputs) == ["a", "b", "c", "patient_id"]
    made = Problem(as_table(dated()), None, FitSettings(target="y"), is_scored=False)
    assert not held_out(made).all(axis=0).any()
