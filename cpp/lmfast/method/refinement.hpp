// The normal equations of least squares, and three ways to improve a solution of them.
#pragma once

#include "lmfast/problem/rank_revealing_factor.hpp"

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

struct NormalEquations {
  // Solves them for the kept columns. `gram` includes the ridge, and may be folded.
  NormalEquations(const Regressors& regressors, const Standardized& targets, Matrix gram,
                  RankRevealingFactor factor, double error = kGramError);

  // Makes each intercept that of the unshifted data, since the last refinement has to act on the
  // number that is reported. Returns the targets that may miss kPromisedError.
  Indices unshift_and_check();

  // Whether every target is within a thousandth of kPromisedError, in standard errors. It comes
  // before unshift_and_check().
  [[nodiscard]] bool is_nearly_exact() const;

  // Takes Newton steps on a gradient in float64, for a Gram matrix in float32. It comes before
  // unshift_and_check(). Returns false if they fail to converge.
  bool refine_in_float64();

  // Solves again on whitened columns, in one pass, if that costs less than refine_exactly() and a
  // pass for any errors would. Returns whether all the targets now keep the promise.
  bool sharpen(bool with_errors);

  // Takes Newton steps on a gradient in double-double arithmetic (Björck, 1967).
  void refine_exactly(const Indices& targets);

  const Regressors& x;
  const Standardized& y;
  Matrix moments;
  double gram_error;
  Vector norms;
  RankRevealingFactor space;
  Matrix coef;  // The slopes are in working coordinates.
  Vector sse;
  int refinements = 0;  // passes
};

}  // namespace lmfast
