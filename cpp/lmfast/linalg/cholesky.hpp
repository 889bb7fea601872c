// Triangular factors of symmetric positive semi-definite matrices.
#pragma once

#include <functional>

#include "lmfast/base/types.hpp"

namespace lmfast {

// RᵀR = A[kept, kept]. The other columns depend, or seem to depend, on these.
struct Factor {
  Indices kept;
  Matrix r;

  [[nodiscard]] Index rank() const { return count_of(kept); }

  // Returns the columns from 0 to size − 1 that are not kept.
  [[nodiscard]] Indices dropped(Index size) const;

  // The solution of A·x = b that is zero outside the kept columns.
  [[nodiscard]] Vector solve(const Eigen::Ref<const Vector>& b) const;
  [[nodiscard]] Matrix solve_many(const ConstMatrixRef& b) const;

  [[nodiscard]] Matrix inverse() const;

  // R⁻¹ with a row for each of `size` columns, which is zero for those that are not kept.
  [[nodiscard]] Matrix whitening(Index size) const {
    Matrix all = Matrix::Zero(size, rank());
    all(at(kept), kAll) = inverse();
    return all;
  }

  // Estimates ‖D·A⁻¹·D‖₂ for D = diag(sizes), from below. With the norms of the columns as sizes,
  // this is the condition number that matters: that of the equilibrated matrix.
  [[nodiscard]] double inverse_norm(const Vector& sizes) const;
};

struct PartialWhitening {
  Matrix transform;  // upper triangular, for the kept columns Z
  Factor factor;     // of Z·transform
};

// Replaces columns by their parts orthogonal to the earlier ones, scaled to this norm, until the
// condition number is below `limit`.
PartialWhitening whiten_weak_columns(const Factor& factor, double norm, double limit);

// x ← R⁻ᵀ·x and x ← R⁻¹·x, for the triangle R in the top left corner of `r`.
void substitute_forward(const Matrix& r, Vector& x);
void substitute_backward(const Matrix& r, Vector& x);

// Gives the estimate of Factor::inverse_norm(), for any `solve` that overwrites x with A⁻¹·x.
double estimate_inverse_norm(const Vector& sizes, const std::function<void(Vector&)>& solve);

// A pivot this small beside its diagonal entry has too few correct digits to use.
inline constexpr double kMinPivot = 1e-12;

// Factors the upper triangle of `a`, in order, skipping each column whose pivot is not above its
// floor. Scaling by powers of two commutes with Cholesky, so `a` need not be equilibrated.
Factor cholesky(Matrix a, const Vector& floors);

// Uses floors of kMinPivot times the diagonal.
Factor cholesky(Matrix a);

// Returns a square triangle R with RᵀR = A, which has a row of zeros for each skipped column.
Matrix square_root(Matrix a);

}  // namespace lmfast
