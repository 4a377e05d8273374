"""`encogpy cluster`."""

import io

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from places import on_each_device


@pytest.fixture(autouse=True)
def table(tmp_path):
    """The groups differ in small units, beside noise in large ones."""
    random, groups = np.random.default_rng(0), np.repeat([2, 0, 1], [20, 60, 40])
    columns = {
        "id": [f"={row}+1" for row in range(120)],
        "size": 1e-3 * (groups + random.normal(0, 0.02, 120)),
        "mass": groups**2 + random.normal(0, 0.02, 120),
        "noise": random.uniform(0, 1e4, 120),
        "site": np.array(["north", "east", "west"])[groups],
        "cluster": groups,
    }
    pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
    return pd.DataFrame(columns)


@on_each_device
def test_labels_by_size_and_centres_in_the_tables_units(device, table, command):
    out, notes = command(f"cluster table.csv -k 3 --ignore cluster --keep id,cluster --centers c.csv --device {device}")
    labelled, centres = pd.read_csv(io.StringIO(out)), pd.read_csv("c.csv")
    assert_array_equal(labelled["cluster_found"], table["cluster"])
    assert labelled["id"][0] == "'=0+1"
    assert centres[["rows", "site"]].to_numpy().tolist() == [[60, "north"], [40, "east"], [20, "west"]]
    for name in ("size", "mass", "noise"):
        assert_close(centres[name].to_numpy(), table.groupby("cluster")[name].mean().to_numpy(), 1e-6)
    assert "an identifier" in notes


def test_unscaled_weighted_and_arrays(table, command):
    def labels(line):
        command(f"cluster {line} -q -o out.csv --device numpy")
        return pd.read_csv("out.csv")["cluster"]

    by_noise = table.groupby(labels("table.csv -k 2 --no-scale"))["noise"]
    assert by_noise.max().min() < by_noise.min().max()
    labels("table.csv -k 1 --weight cluster --centers c.csv")
    assert pd.read_csv("c.csv")["mass"][0] == pytest.approx(np.average(table["mass"], weights=table["cluster"]))
    np.savez("x.npz", x=table[["size", "mass"]])
    assert_array_equal(labels("x.npz -k 3"), table["cluster"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-k 121", "as many points"),
        ("-k 0", "--clusters"),
        ("-k 2 -o table.csv", "is the data"),
        ("-k 2 -o a.csv --centers a.csv", "both"),
        ("-k 2 --keep nothing", "no column"),
    ],
)
def test_refusals(line, words, command):
    assert words in command(f"cluster table.csv {line}", status=2).err
