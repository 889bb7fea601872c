// Systems in a positive semi-definite matrix A, where the data behind it are not to be had.
// Rounding in A hides directions below its square root, so the rank is coarser than rank.hpp's.
#pragma once

#include "lmfast/linalg/least_norm.hpp"
#include "lmfast/linalg/rank.hpp"

namespace lmfast {

class Semidefinite {
 public:
  // `scaled` is diag(scales)·A·diag(scales), with entries in a safe range. `noise` is the relative
  // error of those entries.
  Semidefinite(const Matrix& scaled, Vector scales, double noise);

  [[nodiscard]] Index rank() const { return factor_.rank(); }
  [[nodiscard]] bool orthogonal() const { return orthogonal_; }

  // A⁺·b
  [[nodiscard]] Matrix solve(const Matrix& b) const {
    return least_norm_solve(factor_, null_, scales_, b);
  }

 private:
  Vector scales_;
  Factor factor_;
  NullSpace null_;
  bool orthogonal_ = false;
};

}  // namespace lmfast
