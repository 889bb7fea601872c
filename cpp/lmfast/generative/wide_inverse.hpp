// The inverse of a pooled covariance S·Sᵀ + diag(ridge), where S has fewer columns than rows. It is
// the one that PooledInverse would give, from nothing larger than S and SᵀS.
#pragma once

#include "lmfast/generative/class_gaussians.hpp"
#include "lmfast/linalg/cholesky.hpp"

namespace lmfast {

class WideInverse {
 public:
  // `ridge` is zero throughout, or else just for the columns that are the same in every row.
  WideInverse(const ClassGaussians& classes, const ConstMatrixRef& root, const Vector& ridge);

  [[nodiscard]] Index rank() const { return rank_; }

  // Takes differences of means to slopes, both in the given units.
  Matrix operator()(const Matrix& differences) const;

 private:
  void factor_without_ridge(const ClassGaussians& classes, const Matrix& kernel);

  bool shrunk_;
  Vector scale_;
  Vector units_;  // They make the ridge the identity or, without one, the variances ones.
  Vector column_gains_;
  Matrix root_;  // in those units
  Factor factor_;
  Factor repeats_;
  Index rank_;
};

}  // namespace lmfast
