// Weighted least squares: the minimiser of ½·Σ wᵢ·(yᵢ − b − xᵢ·β)² + ½·l2·‖β‖² + l1·‖β‖₁, and among
// several minimisers the one with the least ‖β‖.
#pragma once

#include "lmfast/fit/fit.hpp"

namespace lmfast {

using LeastSquaresFit = Fit;

// `y` has a column for each target, and `sample_weight` may be empty.
inline LeastSquaresFit fit_least_squares(const ArrayView& x, const ArrayView& y,
                                         const ArrayView& sample_weight,
                                         const RegressionOptions& options) {
  return fit_model(pose({x, y, sample_weight}, "gaussian", options));
}

}  // namespace lmfast
