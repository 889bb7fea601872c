// Weighted least squares and ridge: the minimiser of ½·Σ wᵢ·(yᵢ − b − xᵢ·β)² + ½·l2·‖β‖², and
// among several minimisers the one with the least ‖β‖.
#pragma once

#include "lmfast/model/covariance.hpp"
#include "lmfast/model/regressors.hpp"

namespace lmfast {

struct LeastSquaresFit {
  Matrix params;  // a column for each target, the intercept first
  Vector sse;     // by target: Σ w·residual²
  Vector r2;      // uncentred without an intercept
  Vector log_likelihoods;
  Vector sigma;         // meaningless with a penalty
  Vector f_statistics;  // of all the slopes; likewise
  std::optional<Covariance> covariance;
  Index rank = 0;
  Indices aliased;
  Index n_obs = 0;
  bool orthogonal = false;  // Cholesky alone was not enough
  int refinements = 0;
};

LeastSquaresFit fit_least_squares(const ArrayView& x, const ArrayView& y,
                                  const ArrayView& sample_weight, const RegressionOptions& options);

}  // namespace lmfast
