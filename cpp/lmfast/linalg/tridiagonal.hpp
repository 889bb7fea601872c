// A = Q·T·Qᵀ for a symmetric A and a tridiagonal T. Since A + s·I = Q·(T + s·I)·Qᵀ, this one
// factorisation solves for every shift s in O(size²).
#pragma once

#include "lmfast/base/types.hpp"

namespace lmfast {

class Tridiagonal {
 public:
  // A graded matrix keeps its small eigenvalues best if its diagonal is in decreasing order.
  explicit Tridiagonal(Matrix a);

  // (A + shift·I)⁻¹·b, where that matrix is positive definite.
  [[nodiscard]] Vector solve(Vector b, double shift) const;

 private:
  Matrix reflectors_;  // Householder vectors below the diagonal, and T's diagonal on it
  Vector taus_;
  Vector off_diagonal_;
};

}  // namespace lmfast
