"""Summaries and reprs."""

import pickle
from xml.etree import ElementTree

import lmfast
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

HOSTILE = "<script>alert('a & b')</script>\x1b[2J\n"


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.standard_normal((50, 2)), columns=["age", HOSTILE])


def test_columns_hold_the_unrounded_numbers(table, rng):
    fit = lmfast.multinomial(table, rng.choice(list("abc"), 50))
    frame = pd.DataFrame(pickle.loads(pickle.dumps(fit.summary(0.9))).to_dict())
    assert list(frame) == ["class", "term", "estimate", "stderr", "z", "pvalue", "lower", "upper"]
    assert list(frame["class"] + frame["term"])[2:5] == [f"b{HOSTILE}", "cintercept", "cage"]
    assert_array_equal(frame["pvalue"], fit.pvalues.ravel())
    assert_array_equal(frame[["lower", "upper"]], fit.conf_int(0.9).reshape(-1, 2))


def test_names_and_labels_stay_text(table, rng):
    summary = lmfast.logistic(
        table.assign(copy=table[HOSTILE]), rng.choice(["<b>", "&"], 50)
    ).summary()
    page = ElementTree.fromstring(summary._repr_html_().replace("&middot;", "").replace("<br>", ""))
    assert {node.tag for node in page.iter()} == {
        *["div", "p", "b", "table", "thead", "tbody", "tr", "th", "td"]
    }
    assert page.findall(".//td")[14].text == repr(HOSTILE)[1:-1]
    assert all(line.isprintable() for line in summary.split("\n"))


def test_dependencies_are_spelled_out(rng):
    a, b, c, y = rng.standard_normal((4, 30))
    X = pd.DataFrame({"a": a, "b": b, "c": c, "cm": 2.54 * a, "one": 1.0, "none": 0.0})
    summary = lmfast.ols(X, y).summary()
    for note in [
        "a, cm depend on each other",
        "intercept, one depend on",
        "none is 0 in every row",
    ]:
        assert f"Not identified: {note}" in summary


def test_perfect_fit_is_flagged():
    assert "essentially perfect" in lmfast.ols([1, 2, 3, 4], [3, 5, 7, 9]).summary()


@pytest.mark.parametrize("model", ["ols", "logistic", "multinomial"])
def test_repr_is_one_short_line(rng, model):
    text = repr(getattr(lmfast, model)(rng.standard_normal((900, 40)), np.arange(900) % 2))
    assert "\n" not in text
    assert len(text) < 180
