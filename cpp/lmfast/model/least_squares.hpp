// Weighted least squares: the minimiser of ½·Σ wᵢ·(yᵢ − b − xᵢ·β)² + ½·l2·‖β‖² + l1·‖β‖₁, and among
// several minimisers the one with the least ‖β‖.
#pragma once

#include "lmfast/model/errors/inference.hpp"

namespace lmfast {

inline constexpr double kPromisedError = 1e-9;
inline constexpr double kGramError = 8 * kEpsilon;  // relative error of an entry, with a margin

// Whether a solution from the Gram matrix keeps the promise. `size` is the norm of y plus that of
// the terms of the fit, and rounding acts like an error of kGramError·size in the equilibrated
// right-hand side. That moves any estimate by at most so much times √condition / σ of its standard
// error. T is double or a packet.
template <class T>
auto keeps_sse(T size, T sse) {
  return kGramError * size * size <= 0.1 * kPromisedError * sse;
}

template <class T>
auto keeps_coefficients(T size, T condition, T variance) {
  return square(kGramError / kPromisedError) * size * size * condition <= variance;
}

// The intercepts of solution.coef must be those of the unshifted data.
LeastSquaresFit report_solution(const LinearSolution& solution,
                                const CovarianceOptions& covariance);

LeastSquaresFit fit_least_squares(const ArrayView& x, const ArrayView& y,
                                  const ArrayView& sample_weight, const RegressionOptions& options);

// The same for checked data and no l1, after with_ridge_units().
LeastSquaresFit solve_least_squares(const ArrayView& x, const ArrayView& y, const Weights& weights,
                                    const RegressionOptions& options);

}  // namespace lmfast
