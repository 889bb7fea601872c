"""Generative and discriminative fits to the same data."""

import lmfast
import numpy as np

MODELS = {
    "logistic": lmfast.logistic,
    "lda": lmfast.lda,
    "qda": lmfast.qda,
    "gaussian_nb": lmfast.gaussian_nb,
}
rng = np.random.default_rng(0)


def two_clouds(rows):
    """Normal classes with one covariance, in which the columns are correlated."""
    y = rng.integers(0, 2, rows)
    return rng.standard_normal((rows, 6)) + rng.standard_normal((rows, 1)) + y[:, None], y


print("Log-loss on new rows, averaged over 50 training sets. Lower is better.")
print(
    "LDA is the true model. Naive Bayes ignores the correlation, and more rows do not cure that.\n"
)
print(f"{'rows':>6}", *(f"{name:>12}" for name in MODELS))
X_new, y_new = two_clouds(20_000)
for rows in (100, 1000, 10_000):
    training = [two_clouds(rows) for _ in range(50)]
    losses = [
        -np.mean(
            [fit(*data).predict_log_proba(X_new)[np.arange(len(y_new)), y_new] for data in training]
        )
        for fit in MODELS.values()
    ]
    print(f"{rows:>6}", *(f"{loss:>12.3f}" for loss in losses))

print("\nA feature is on in 60% of one class and 20% of the other, so P(first | on) is 0.75.")
print(
    "Naive Bayes counts each copy of it as new evidence. Logistic regression shares the weight.\n"
)
on, y, counts = np.array([[1], [0], [1], [0]]), [1, 1, 0, 0], [6, 4, 2, 8]
for copies in (1, 2, 3):
    X = on.repeat(copies, axis=1)
    fits = {
        "bernoulli_nb": lmfast.bernoulli_nb(X, y, sample_weight=counts, alpha=0).to_logistic(),
        "logistic": lmfast.logistic(X, y, sample_weight=counts),
    }
    for name, fit in fits.items():
        chance = fit.predict_proba(X)[0, 1]
        print(f"{copies} × {name:<12} P = {chance:.3f}  coef = {fit.coef.round(3)}")
