"""Every method that applies to a problem gives the same fit, and a named solver is honoured."""

import lmfast
import numpy as np
import pytest
import scipy.sparse as sp
import spine
from numpy.testing import assert_allclose
from oracles import coin, draw_classes

RESPONSES = {
    "gaussian": lambda rng, scores: scores + rng.standard_normal(len(scores)),
    "binomial": coin,
    "softmax": lambda rng, scores: draw_classes(rng, np.outer(scores, [0, 1, -1])),
    "poisson": lambda rng, scores: rng.poisson(np.exp(scores)),
}
PENALTIES = {
    "none": {},
    "ridge": {"l2": 20.0},
    "scaled ridge": {"l2": 20.0, "standardize": True, "intercept": False},
    "lasso": {"l1": 2.0},
    "elastic net": {"l1": 1.0, "l2": 2.0},
}


def applicable(family, penalty):
    least_squares = family == "gaussian"
    on_gram = {"gram_path"} if least_squares else set()
    if "l1" in penalty:
        return {"proximal_newton"} | on_gram | ({"mixed_precision"} if least_squares else set())
    smooth = {"dual"} | ({"normal_equations"} if least_squares else {"newton", "gradient_descent"})
    if least_squares:
        smooth |= {"mixed_precision"} | (set() if penalty else {"row_space"})
    if family == "poisson":  # Its curvature has no bound from which to choose a step.
        smooth.remove("gradient_descent")
    return smooth | ({"matrix_free", "proximal_newton"} | on_gram if penalty else set())


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(
    ("penalty", "shape"),
    [(name, (300, 6)) for name in PENALTIES]
    + [(name, (60, 150)) for name in PENALTIES if name != "none"],
)
def test_every_method_that_applies_agrees(rng, family, penalty, shape):
    X = rng.standard_normal(shape) * (rng.random(shape) < 0.4)
    y = RESPONSES[family](rng, X[:, :3] @ [0.8, -0.5, 0.3])
    options = PENALTIES[penalty] | {"sample_weight": rng.uniform(0.5, 2, len(y))}
    if penalty == "elastic net":
        options["factors"] = np.r_[0, rng.uniform(0.5, 2, shape[1] - 1)]
    planned = spine.fit(family, X, y, **options)
    for method in spine.METHODS:
        if method not in applicable(family, PENALTIES[penalty]):
            with pytest.raises(ValueError, match="does not apply"):
                spine.fit(family, sp.csr_array(X), y, method=method, **options)
            continue
        if method == "mixed_precision" and "l1" in options and shape[0] < shape[1]:
            with pytest.raises(ValueError, match="cannot solve"):  # It needs independent columns.
                spine.fit(family, X, y, method=method, **options)
            continue
        forced = spine.fit(family, sp.csr_array(X), y, method=method, **options)
        assert forced["converged"], method
        assert_allclose(forced["params"], planned["params"], atol=1e-6, err_msg=method)
        assert forced["loglik"] == pytest.approx(planned["loglik"], rel=1e-6), method


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
@pytest.mark.parametrize("shape", [(200, 2001), (2100, 2001)])
def test_a_named_solver_is_used_on_very_many_sparse_columns(rng, solver, shape):
    X, y = sp.random_array(shape, density=0.005, rng=rng), np.arange(shape[0]) % 2
    fit = lmfast.logistic(X, y, l2=1, solver=solver)
    assert fit.solver == solver
    assert_allclose(fit.params, lmfast.logistic(X, y, l2=1).params, atol=1e-6)


def test_newton_is_refused_where_no_hessian_would_fit():
    with pytest.raises(ValueError, match="solver='newton' takes a sparse X of up to"):
        lmfast.logistic(sp.eye_array(10_001), np.arange(10_001) % 2, l2=1, solver="newton")
