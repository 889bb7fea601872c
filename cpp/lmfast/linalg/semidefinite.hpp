// Systems in a positive semi-definite matrix A, where the data behind it are not to be had.
// Rounding in A hides directions below its square root, so the rank is coarser than rank.hpp's.
#pragma once

#include "lmfast/linalg/least_norm.hpp"
#include "lmfast/linalg/rank.hpp"

namespace lmfast {

class Semidefinite {
 public:
  // `scaled` is diag(scales)·A·diag(scales), with entries in a safe range. `noise` is the relative
  // error of those entries, and `budgets` any further rounding of each scaled column.
  Semidefinite(const Matrix& scaled, Vector scales, double noise, const Vector& budgets);

  [[nodiscard]] Index rank() const { return factor_.rank(); }
  [[nodiscard]] bool orthogonal() const { return orthogonal_; }
  [[nodiscard]] const Matrix& null_vectors() const { return null_.vectors; }

  // A⁺·b
  [[nodiscard]] Matrix solve(Matrix b) const;

 private:
  Vector scales_;
  Factor factor_;
  NullSpace null_;
  bool orthogonal_ = false;
};

}  // namespace lmfast
