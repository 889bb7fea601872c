// A = Q·T·Qᵀ for a symmetric A and a tridiagonal T. Since A + s·I = Q·(T + s·I)·Qᵀ, this one
// factorisation solves for every shift s in O(size²).
#pragma once

#include "lmfast/kernel/panel.hpp"

namespace lmfast {

// T + s·I = L·D·Lᵀ, where that is positive definite.
struct ShiftedTridiagonal {
  Vector multiples;  // entry k is L(k, k − 1)
  Vector inverse_pivots;

  // Overwrites each column b with (T + s·I)⁻¹·b.
  void solve_in_place(MatrixRef b) const;

  // Writes uᵀ·(T + s·I)⁻¹·u for each row u of a panel.
  void quadratic_forms(const PanelView<double>& rows, double* out) const;
};

class Tridiagonal {
 public:
  // A graded matrix keeps its small eigenvalues best if its diagonal is in decreasing order.
  explicit Tridiagonal(Matrix a);

  [[nodiscard]] ShiftedTridiagonal shifted(double shift) const;

  // (A + shift·I)⁻¹·b, where that matrix is positive definite.
  [[nodiscard]] Vector solve(Vector b, double shift) const;

  [[nodiscard]] Matrix q() const;

 private:
  Matrix reflectors_;  // Householder vectors below the diagonal, and T's diagonal on it
  Vector taus_;
  Vector off_diagonal_;
};

}  // namespace lmfast
