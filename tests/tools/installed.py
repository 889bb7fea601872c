"""Run by a clean environment's Python, to check an installed copy and its required dependencies."""

import importlib.util
import json
import sys
from pathlib import Path

import lmfast
import numpy as np

assert Path(lmfast.__file__).is_relative_to(sys.prefix)
assert Path(lmfast.__file__).with_name("py.typed").exists()
assert not any(map(importlib.util.find_spec, ["sklearn", "pandas", "formulaic", "dask"]))

x, y = np.array([0, 0, 0, 0, 1, 1, 1, 1]), np.array([0, 0, 0, 1, 0, 1, 1, 1])
assert np.allclose(lmfast.ols({"x": x}, y).params, [0.25, 0.5])
fit = lmfast.logistic(lmfast.Chunks(lambda: [(x[:3], y[:3]), (x[3:], y[3:])]))
assert np.allclose(fit.odds_ratios()[1, 0], 9)
assert np.allclose(lmfast.from_dict(json.loads(json.dumps(fit.to_dict()))).pvalues, fit.pvalues)
print("installed and working:", lmfast.build_info())
