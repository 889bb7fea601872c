// Ridge fits of very wide sparse data, by L-BFGS, in memory proportional to the rows and columns.
#pragma once

#include "lmfast/loss/smooth_loss.hpp"
#include "lmfast/model/columns/regressors.hpp"
#include "lmfast/solver/objective.hpp"

namespace lmfast {

inline bool is_matrix_free(const ArrayView& x, const RegressionOptions& options) {
  return is_huge(x) && options.l2 > 0 && !options.covariance.insisted();
}

struct MatrixFreeFit {
  Matrix params;  // in working coordinates
  double loss = 0;
  std::vector<double> history;
  bool converged = false;
};

// Returns nothing if it cannot show soon that it has the optimum to six digits, and a factorisation
// is within reach instead. A caller who limits the iterations always gets the last iterate.
std::optional<MatrixFreeFit> fit_matrix_free(const Regressors& x, const SmoothLoss& loss,
                                             const Matrix& start, double tolerance,
                                             std::optional<int> max_iterations);

}  // namespace lmfast
