"""The HTML reports: what they say, that they load nothing, and that users' text stays text."""

import base64
import io
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import encogpy as eg
from encogpy.tabular.report import short

SCRIPT = '"><script>alert(1)</script>'
IMAGE = "<img src=//example.com>{{7*7}}"
QUICK = {"effort": "quick", "iterations": 30, "hidden": 6, "ensemble": 2, "device": "numpy", "verbose": False}
HEADINGS = (
    "how it was checked",
    "How good",
    "Lift by decile",
    "Calibration",
    "by segment",
    "matters most",
    "main effects",
    "One row",
)
_TAGS = "html head meta title style body h1 h2 p section div img table caption thead tbody tr th td footer"


class Page(HTMLParser):
    """Reading a report checks that it has only harmless tags, and refers to nothing outside itself."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tables, self.picture_texts, self._tag = "", [], [], None
        self.feed(Path(path).read_text())
        assert not re.search(r"url\(|@import", self.text)

    def handle_starttag(self, tag, attributes):
        self._tag, attributes = tag, dict(attributes)
        assert tag in _TAGS.split()
        assert set(attributes) <= {"lang", "charset", "name", "content", "http-equiv", "class", "alt", "src"}
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")
        elif tag == "img":
            kind, encoded = attributes["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            for node in ElementTree.fromstring(base64.b64decode(encoded)).iter():
                assert not node.tag.endswith(("script", "foreignObject", "}a"))
                assert all(value.startswith(("#", "data:")) for key, value in node.items() if key.endswith("href"))
                self.picture_texts.append(node.text or "")

    def handle_endtag(self, tag):
        self._tag = None

    def handle_data(self, data):
        self.text += data
        if self._tag in ("td", "th"):
            self.tables[-1][-1][-1] += data

    def table_with(self, name):
        header, *rows = next(table for table in self.tables if name in table[0])
        return pd.DataFrame(rows, columns=header)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    size, is_odd = random.normal(size=400), random.random(400) < 0.5
    price = 100 + 20 * size + 30 * is_odd + random.normal(0, 3, 400)
    return pd.DataFrame({SCRIPT: size, "kind": np.where(is_odd, IMAGE, "普通\x1b[31m"), "price": price})


def test_a_regressions_report_has_the_held_out_figures_and_users_text_as_text(table, tmp_path):
    model = eg.fit(table, "price", **QUICK)
    model.report(tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert all(heading in page.text for heading in HEADINGS)
    assert SCRIPT in page.text
    assert SCRIPT in page.picture_texts
    assert IMAGE[:20] in page.text
    assert "\x1b" not in page.text
    predicted = model.held_out_predictions["price"]
    assert f"off by {short((predicted - table['price']).abs().mean())} on average" in page.text
    deciles = table["price"].groupby(9 - pd.qcut(predicted, 10, labels=False)).mean()
    assert page.table_with("Decile")["Actual"].tolist() == list(map(short, deciles))
    by_kind = (predicted - table["price"]).abs().groupby(table["kind"]).mean()
    assert any({row[-1] for row in rows[1:]} == set(map(short, by_kind)) for rows in page.tables)
    base, *effects, total = page.table_with("Effect")["Effect"].astype(float)
    assert base + sum(effects) == pytest.approx(total, abs=0.2)


def test_a_rare_class_by_the_commands(table, command):
    rows = table.assign(price=np.where(table["price"] > 150, "<b>dear</b>", "cheap"))
    rows.to_csv("rows.csv", index=False)
    command("fit rows.csv --target price -o m.h5 --effort quick --iterations 30 --device numpy --report fit.html")
    assert "is “<b>dear</b>”. Of the rows that it flags" in Page("fit.html").text
    assert Page("fit.html").table_with("Lift")["Total so far"].iloc[-1] == "100%"
    assert "keeps no rows" in command("report m.h5").err
    assert Page("report.html").tables == Page("fit.html").tables[:1]
    assert "is the data" in command("report m.h5 fit.html -o fit.html", status=2).err
    assert "must end in .html" in command("report m.h5 -o m.pdf", status=2).err


@pytest.mark.parametrize(
    "kind",
    ["classes", pytest.param("labels", marks=pytest.mark.sweep), pytest.param("all sorts", marks=pytest.mark.sweep)],
)
def test_other_models_on_other_rows(kind, table, tmp_path):
    random = np.random.default_rng(0)
    rows, targets, options = table.assign(price=pd.qcut(table["price"], 3, ["low", "mid", "top"])), "price", QUICK
    if kind == "labels":
        rows, targets = (
            table.assign(price=table["price"] > 120, big=table[SCRIPT] > 1).drop(columns="kind"),
            ["price", "big"],
        )
    elif kind == "all sorts":
        words = [" ".join(random.choice(["red", "oak", "old", "new", "box", "lid", "tin"], 6)) for _ in range(400)]
        days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=400), "D")
        rows = table.assign(words=words, day=days, years=random.uniform(1, 2, 400), weight=random.integers(3, size=400))
        options = QUICK | {
            "effort": "good",
            "iterations": 5,
            "exposure": "years",
            "weight": "weight",
            "split": "random",
        }
    model = eg.fit(rows[:300], targets, **options)
    model.report(tmp_path / "report.html", rows[300:])
    text = Page(tmp_path / "report.html").text
    assert all(heading in text for heading in HEADINGS)
    assert "for the 100 rows that were given" in text
    assert "nan" not in text.split()
    model[0].weights[0] += 1
    with pytest.raises(eg.OptionError, match="no scores"):
        model.report(tmp_path / "report.html")


def test_a_model_of_noise_is_called_so(table, tmp_path):
    noise = table.assign(price=np.random.default_rng(1).normal(size=400))
    assert "no clear gain" in eg.fit(noise, "price", **QUICK)._repr_html_()
    assert "no clear gain" not in eg.fit(table, "price", **QUICK)._repr_html_()


def test_a_forecasters_report(command):
    days = pd.date_range("2024-01-01", periods=60)
    sales = np.tile(np.arange(7.0), 9)[:60] + np.random.default_rng(0).normal(10, 0.3, 60)
    history = pd.concat([pd.DataFrame({"day": days, "shop": shop, SCRIPT: sales}) for shop in (IMAGE, "b")])
    forecaster = eg.fit_forecaster(history, SCRIPT, horizon=3, series="shop", device="numpy", verbose=False)
    forecaster.report("fit.html")
    page, expected = Page("fit.html"), forecaster.forecast(history, interval=0.9)
    assert f"Forecasting “{SCRIPT}”" in page.text
    assert page.table_with("High")["High"].tolist() == list(map(short, expected.iloc[:, -1]))
    assert page.table_with("Average error")["Average error"][0] == short(forecaster.scores["mae"])
    assert "Errors by series" in page.text
    assert "<script>" not in forecaster._repr_html_()
    eg.save(forecaster, "f.h5")
    history.to_csv("history.csv", index=False)
    command("report f.h5 history.csv")
    assert Page("report.html").table_with("High").equals(page.table_with("High"))
    command("report f.h5")
    assert "Give the report a history" in Page("report.html").text


def test_a_forecasts_report_has_the_forecast_that_the_command_wrote(command, monkeypatch):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=62), "offer": random.integers(0, 2, 62)})
    rows["sales"] = 20 + 10 * rows["offer"] + random.poisson(3, 62)
    eg.save(eg.fit_forecaster(rows[:60], "sales", horizon=2, known="offer", device="numpy", verbose=False), "f.h5")
    rows[:60].drop(index=[53, 55, 56, 58]).to_csv("history.csv", index=False)
    rows[60:].drop(columns="sales").to_csv("future.csv", index=False)
    forecasts = set()
    for tables, piped, absent in [
        ("- --future future.csv", "history", "zero"),
        ("history.csv --future -", "future", "unknown"),
    ]:
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path(f"{piped}.csv").read_bytes())))
        command(f"forecast {tables} --model f.h5 --absent {absent} -o out.csv --report r.html")
        written = tuple(map(short, pd.read_csv("out.csv")["sales"]))
        assert tuple(Page("r.html").table_with("High")["Forecast"]) == written
        forecasts.add(written)
    assert len(forecasts) == 2
