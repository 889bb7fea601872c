#pragma once

#include "lmfast/base/types.hpp"

namespace lmfast {

// Replaces the triangle R by the factor of R stacked on `rows`, by Householder QR. R is square, or
// folded (folded.hpp).
void append_rows(Matrix& triangle, const ConstMatrixRef& rows);

// A·P = Q·R with column pivoting, for A with no more columns than rows. It decides no rank.
class PivotedQr {
 public:
  explicit PivotedQr(Matrix a);

  [[nodiscard]] Matrix r() const;
  [[nodiscard]] const Indices& pivots() const { return pivots_; }

  // Q·x, for x with a row for each column of A.
  [[nodiscard]] Matrix apply_q(const Matrix& x) const;

 private:
  Matrix storage_;  // R, and the reflectors below it
  Vector taus_;
  Indices pivots_;
};

// An orthogonal V whose columns come near the right singular vectors of a square triangle, so that
// the columns of triangle·V do not cancel. It takes two pivoted QRs (Stewart's QLP, 1999).
Matrix rotation_to_singular_vectors(Matrix triangle);

}  // namespace lmfast
