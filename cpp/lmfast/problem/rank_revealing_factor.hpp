// What the columns of a design span: their rank, their dependencies and a triangular factor.
#pragma once

#include "lmfast/linalg/least_norm.hpp"
#include "lmfast/linalg/rank.hpp"
#include "lmfast/problem/regressors.hpp"

namespace lmfast {

struct RankRevealingFactor : Dependence {
  Matrix null_errors;
  double condition = 1;  // of the equilibrated Gram matrix of the kept columns
  bool from_qr = false;
  bool sharpened = false;  // A second pass, over whitened columns, has corrected the factor.

  [[nodiscard]] bool full_rank() const { return dropped.empty(); }
  // Whether the factor's error grows as √condition, and not as condition.
  [[nodiscard]] bool precise() const { return from_qr || sharpened; }
};

// Beyond this condition number, refinement on a Cholesky factor gains too few digits a step.
inline constexpr double kCholeskyLimit = 1e11;

// Returns the Cholesky factor if the condition estimate and the rank rule both vouch for the
// columns that it keeps. `gram` includes the ridge. Dropped columns are not yet confirmed.
std::optional<RankRevealingFactor> factor_gram(const ConstMatrixRef& gram, const Rounding& rounding,
                                               double total_weight);

// Uses Cholesky where it can be trusted, with one more pass to confirm each dependency on the data
// themselves, and otherwise QR of the data. `ridge` is the diagonal that `gram` includes.
RankRevealingFactor analyze_columns(const Design& design, const Weights& weights,
                                    const ConstMatrixRef& gram, const Vector& ridge,
                                    const Rounding& rounding,
                                    double cholesky_limit = kCholeskyLimit);

// Uses x's own rounding, which is judged from the values if the rank is in doubt.
RankRevealingFactor analyze_columns(Regressors& x, const ConstMatrixRef& gram);

// Finds the rank from the data's triangular factor, which does not include the ridge.
RankRevealingFactor analyze_triangle(Matrix triangle, const ConstMatrixRef& gram,
                                     const Vector& ridge, const Rounding& rounding,
                                     double total_weight);

// The null vectors as changes to the intercept and the coefficients in the given units.
NullSpace null_space_as_given(const RankRevealingFactor& space, const Regressors& x);

}  // namespace lmfast
