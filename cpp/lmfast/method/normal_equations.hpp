// Least squares with any ridge, by the normal equations and iterative refinement in double-double
// arithmetic (Björck, 1967). Among several minimisers it gives the one of least norm.
#pragma once

#include "lmfast/inference/estimators.hpp"
#include "lmfast/method/methods.hpp"

namespace lmfast {

inline constexpr double kPromisedError = 1e-9;
inline constexpr double kGramError = 8 * kEpsilon;  // relative error of an entry, with a margin

// These test whether a solution from the Gram matrix is within kPromisedError. `size` is the norm
// of y plus that of the terms of the fit, and rounding acts like an error of kGramError·size in the
// equilibrated right-hand side. That moves an estimate by at most kGramError·size·√condition / σ
// standard errors. T is double or a packet.
template <class T>
auto keeps_sse(T size, T sse) {
  return kGramError * size * size <= 0.1 * kPromisedError * sse;
}

template <class T>
auto keeps_coefficients(T size, T condition, T variance) {
  return square(kGramError / kPromisedError) * size * size * condition <= variance;
}

// Builds the Solution, of least norm and with its covariance. The intercepts of solved.coef must be
// those of the unshifted data.
Solution complete(const LinearSolution& solved, const CovarianceOptions& covariance);

}  // namespace lmfast
