// What every method returns. Parameters are in the given units, since only the method knows its
// coordinates, and the dual wraps any other. Losses are still in working weights.
#pragma once

#include <optional>

#include "lmfast/inference/covariance.hpp"
#include "lmfast/problem/options.hpp"

namespace lmfast {

// One target of least squares, with y multiplied by `scale`.
struct SumsOfSquares {
  double residual = 0;
  double total = 0;  // about the mean, if there is an intercept
  double scale = 1;
  Index rank = 0;
};

struct Solution {
  Matrix params;  // a column for each score or target, the intercept first
  Matrix
      by_class;  // for a softmax with l1 or bounds, the parameters that `params` are contrasts of
  double loss = 0;              // without the penalty
  std::vector<double> history;  // of the objective
  bool converged = true;
  Solver solver = Solver::cholesky;
  Index rank = 0;                        // for a lasso, the rank of the columns in use
  Indices aliased;                       // the columns among which the minimiser is not unique
  std::optional<Covariance> covariance;  // only at an optimum
  double dispersion = kNaN;  // Pearson's estimate, if it was asked for and has degrees of freedom

  bool separated = false;
  Matrix direction;  // parameters that misclassify no row; empty if one column was proof enough

  std::vector<SumsOfSquares> sums;
  std::vector<std::optional<double>> robust_f;
  int refinements = 0;
};

using Solutions = std::vector<Solution>;

// Joins the `params` of several solutions or fits.
template <class Solved>
Matrix side_by_side(const std::vector<Solved>& solved) {
  const Index width = solved.front().params.cols();
  Matrix all(solved.front().params.rows(), width * count_of(solved));
  for (Index k = 0; k < count_of(solved); ++k) all.middleCols(k * width, width) = solved[k].params;
  return all;
}

}  // namespace lmfast
