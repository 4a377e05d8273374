"""Free text: its words in any script, its terms' weights, and the ridge regression on them."""

import numpy as np
import pytest
from cases import assert_close
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from encogpy.tables.columns.kinds import recognise
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.in_memory import as_table
from encogpy.tables.text import ridge, terms
from encogpy.tables.text.words import words_of


def split(texts):
    """The words of the distinct texts, of which the last is the empty one, and those texts."""
    table = as_table({"text": texts})
    return words_of(table, 0), table.labels(0).texts


def phrases(count, length=8, vocabulary=40, seed=0):
    words = [f"{a}{b}x" for a in "abcdefghij" for b in "abcdefghij"][:vocabulary]
    return [" ".join(row) for row in np.random.default_rng(seed).choice(words, (count, length))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Bar-stool, 174x30 CM!", "bar stool 174 x 30 cm !"),
        ("STRASSE Straße ｆｕｌｌ", "strasse strasse full"),  # noqa: RUF001
        ("Cafe\u0301 café", "café café"),
        ("Очень ХОРОШО", "очень хорошо"),
        ("बहुत अच्छी किताब", "बहुत अच्छी किताब"),
        ("كِتاب جيد", "كِتاب جيد"),
        ("很好的iPhone", "很 好 的 iphone"),
        ("좋은 책 👍", "좋은 책 👍"),
        ("a" * 500 + " " + "9" * 500, "a" * 30 + " " + "9" * 30),
        (" ... ", ""),
    ],
)
def test_words_in_any_script(text, expected):
    found, _ = split([text])
    assert [found.words[code] for code in found.codes] == expected.split()
    assert np.isfinite(found.measures).all()


def test_terms_and_their_weights_are_scikit_learns():
    found, texts = split(phrases(400))
    kept, shares = terms.common_terms(found, np.append(np.ones(400, int), 0))
    peer = TfidfVectorizer(ngram_range=(1, 2), min_df=5, sublinear_tf=True, smooth_idf=False).fit(texts[:-1])
    assert sorted(kept) == peer.get_feature_names_out().tolist()
    assert any(" " in term for term in kept)
    found, texts = split([*phrases(30, vocabulary=60, seed=1), "nothing known"])
    ours = terms.weighted_by_rarity(terms.TermIndex(kept).counts(found), shares).toarray()
    assert_close(ours[:, np.argsort(kept)], peer.transform(texts).toarray(), 1e-6)


def test_ridge_is_scikit_learns_and_rows_of_no_weight_leave_no_trace(monkeypatch):
    monkeypatch.setattr(ridge, "_TOLERANCE", 1e-9)
    random = np.random.default_rng(0)
    matrix = TfidfVectorizer().fit_transform(phrases(200))
    targets, weights = random.normal(3, 1, (200, 2)), random.uniform(size=200) * (np.arange(200) > 40)
    peer = Ridge(0.7).fit(matrix.toarray(), targets, weights)
    found = ridge.ridge(matrix, targets, weights, 0.7)
    assert_close(found, np.vstack([peer.coef_.T, peer.intercept_]), 1e-6)
    targets[:40] = 1e3
    assert np.array_equal(ridge.ridge(matrix, targets, weights, 0.7), found)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("review", phrases(300), "text"),
        ("review", [None] * 250 + phrases(50), "text"),
        (
            "review",
            ["".join(map(chr, row)) for row in np.random.default_rng(0).integers(0x4E00, 0x4E40, (300, 12))],
            "text",
        ),
        ("answer", phrases(6) * 50, "category"),
        ("order id", phrases(300), "ignored"),
        ("token", [phrase.replace(" ", "-") for phrase in phrases(300)], "ignored"),
        ("when", [f"{1 + row % 28} March {1950 + row % 70} 10:30" for row in range(300)], "date"),
    ],
)
def test_which_columns_are_text(name, cells, kind):
    assert recognise(RawColumn(as_table({name: cells}), 0)).kind == kind
