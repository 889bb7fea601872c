// Leave-one-out errors of least squares for many ridges, from one factorisation.
//
// A row's error when it is left out is its residual over 1 − leverage (Allen, 1974). In the basis
// that makes the Gram matrix tridiagonal, both take O(columns) for each row, target and ridge.
#pragma once

#include "lmfast/fit/fit.hpp"

namespace lmfast {

// Both are NaN for a ridge that the one factorisation would give too few digits.
struct LeftOut {
  Matrix squares;  // Σ w·error², targets by ridges
  Matrix errors;   // if wanted: a row for each of X, and the targets of each ridge side by side
};

class RidgeSearch {
 public:
  // The problem's penalty must be a ridge without factors. Its strength plays no part.
  explicit RidgeSearch(const Problem& problem);

  [[nodiscard]] LeftOut leave_one_out(const std::vector<double>& ridges, bool with_errors) const;

  // Fits any targets on the same X and weights, with the work that can be shared.
  [[nodiscard]] Fit fit(const ArrayView& y, double l2) const;

 private:
  Problem problem_;
  std::unique_ptr<DualReduction> dual_;
};

}  // namespace lmfast
