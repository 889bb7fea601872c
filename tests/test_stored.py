"""Models pickled by each released format must open for ever. Never regenerate these files."""

import pickle
from pathlib import Path

import lmfast
import numpy as np
import pytest
from numpy.testing import assert_allclose

X = np.c_[np.arange(12.0) - 5, np.arange(12) ** 2 % 7 - 2]
LABELS = np.array(list("abcbacabccab"))
FITS = {
    "ols": lambda: lmfast.ols(X, np.arange(12) % 5),
    "logistic": lambda: lmfast.logistic(X, LABELS == "a"),
    **{
        name: lambda name=name: getattr(lmfast, name)(X, LABELS)
        for name in ["multinomial", "lda", "qda", "gaussian_nb", "bernoulli_nb"]
    },
}


@pytest.mark.parametrize("name", FITS)
def test_format_1_opens(name):
    stored = pickle.loads(Path(__file__).with_name("stored").joinpath("format1.pkl").read_bytes())
    old, new = stored[name], FITS[name]()
    method = "predict" if name == "ols" else "predict_proba"
    assert (type(old), old.__getstate__().keys()) == (type(new), new.__getstate__().keys())
    assert_allclose(getattr(old, method)(X), getattr(new, method)(X), atol=1e-7)


def test_newer_format_is_refused():
    fit = FITS["ols"]()
    with pytest.raises(ValueError, match="upgrade lmfast"):
        fit.__setstate__(fit.__getstate__() | {"format": 99})
