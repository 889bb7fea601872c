// Weighted least squares: the minimiser of ½·Σ wᵢ·(yᵢ − b − xᵢ·β)² + ½·l2·‖β‖² + l1·‖β‖₁, and among
// several minimisers the one with the least ‖β‖.
#pragma once

#include "lmfast/model/linear_fit.hpp"
#include "lmfast/model/regressors.hpp"

namespace lmfast {

LeastSquaresFit fit_least_squares(const ArrayView& x, const ArrayView& y,
                                  const ArrayView& sample_weight, const RegressionOptions& options);

// The same for checked data and no l1, after with_ridge_units().
LeastSquaresFit solve_least_squares(const ArrayView& x, const ArrayView& y, const Weights& weights,
                                    const RegressionOptions& options);

}  // namespace lmfast
