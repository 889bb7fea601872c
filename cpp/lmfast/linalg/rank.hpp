// The one rule for rank. Each column has a rounding budget dⱼ: the error that storing and
// factoring it may have left. A direction v counts as null only if ‖Z·v‖ ≤ ‖d ∘ v‖, that is, only
// if rounding can explain it. The rule depends neither on units nor on the number of rows.
#pragma once

#include "lmfast/linalg/cholesky.hpp"

namespace lmfast {

// The budget of a column, from its norm as stored and its norm after centring. The margin for a few
// operations in float32 would swallow a column of a few dozen neighbouring values. So where a
// column varies by more than one rounding, most of its variation counts as real.
inline Vector rounding_budget(const Vector& epsilons, const Vector& stored_norms,
                              const Vector& centred_norms) {
  return Vector::NullaryExpr(epsilons.size(), [&](Index j) {
    const double once = epsilons[j] * stored_norms[j];
    const bool varies = epsilons[j] > kEpsilon && centred_norms[j] > once;
    return std::min(4 * once, varies ? centred_norms[j] / 4 : kInfinity) +
           (1000 * kEpsilon * centred_norms[j]);
  });
}

// Independent columns, and how the others depend on them.
struct Dependence {
  Factor factor;
  Indices dropped;
  Matrix null;       // one column for each dropped column: 1 there, and 0 at the other dropped ones
  Vector residuals;  // ‖Z·v‖ for each null vector v, if that was measured on the data
};

// The null vectors that the Gram matrix suggests for the columns that `factor` skipped.
Dependence suspected_dependence(Factor factor, const ConstMatrixRef& gram);

// Applies the rule to the data's triangular factor, by QR with column pivoting.
// The first `fixed` columns (the intercept) are kept as they are.
Dependence reveal_rank(const Matrix& triangle, const Vector& budgets, Index fixed);

// Zeros the entries of the null vectors that are below their own rounding error, and returns the
// errors of those that remain. A stray 1e-16 would outweigh real entries in other units.
Matrix clean_null_vectors(Dependence& dependence, const Vector& norms, const Vector& budgets);

}  // namespace lmfast
