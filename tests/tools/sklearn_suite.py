"""A pytest plugin that runs scikit-learn's own tests on lmfast's estimators.

`make sklearn-suite` loads it. The tests of scikit-learn's solvers, internals and wording fail, and
docs/sklearn.md says how many those are.
"""

import lmfast.sklearn
from sklearn import discriminant_analysis, linear_model, naive_bayes

TESTS = [
    "sklearn.linear_model._glm.tests.test_glm",
    "sklearn.linear_model.tests.test_base",
    "sklearn.linear_model.tests.test_common",
    "sklearn.linear_model.tests.test_coordinate_descent",
    "sklearn.linear_model.tests.test_logistic",
    "sklearn.linear_model.tests.test_ridge",
    "sklearn.linear_model.tests.test_sparse_coordinate_descent",
    "sklearn.tests.test_discriminant_analysis",
    "sklearn.tests.test_naive_bayes",
]


def pytest_configure(config):
    """Swaps the classes before the tests import them."""
    config.args, config.option.pyargs = TESTS, True
    for module in (discriminant_analysis, linear_model, naive_bayes):
        for name in vars(module).keys() & lmfast.sklearn.__all__:
            setattr(module, name, getattr(lmfast.sklearn, name))
