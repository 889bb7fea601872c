// More columns than rows. The least-norm and the ridge coefficients of any regression lie in the
// span of the (centred) rows. With an orthonormal basis Q of that span, β = Q·γ has ‖β‖ = ‖γ‖, so
// the fit is the same one on the n × r coordinates X·Q. Nothing p × p is formed.
#pragma once

#include "lmfast/linalg/qr.hpp"
#include "lmfast/linalg/rank.hpp"
#include "lmfast/problem/problem.hpp"

namespace lmfast {

class DualReduction {
 public:
  // Rows of weight zero are left out of the span. With a ridge, it is the span of the penalised
  // columns in the ridge's units, and the unpenalised ones follow its coordinates.
  explicit DualReduction(const Problem& problem);

  // Returns the problem on those coordinates, without errors. It must not outlive this object.
  [[nodiscard]] Problem reduced(const Problem& problem) const;
  [[nodiscard]] bool orthogonal() const { return unit_free_.has_value(); }

  // Converts the parameters of the reduced problem to those for X.
  [[nodiscard]] Matrix expand(const Matrix& params) const;

  // Converts the rank and the aliased columns of the reduced problem to those of X.
  void expand_rank(bool penalized, Index& rank, Indices& aliased) const;

 private:
  class Transposed;

  void find_basis(const ArrayView& x, const Weights& weights);
  bool try_cholesky(const Matrix& kernel, const Indices& basis);
  void rotate_large_features(Matrix& observations);
  void factor_graded(const Dependence& dependence);

  Standardized transposed_;
  Vector epsilons_;
  bool intercept_;
  Vector stretch_;  // scales each feature so that its ridge is the plain one; empty for ones
  Indices free_;    // unpenalised features, whose stretch is 0
  Indices live_;    // rows of positive weight
  double scale_;    // keeps the squares of X in range
  Matrix coordinates_;

  // Q = A[:, kept]·R⁻¹ for the observations A, or else it is held by graded_.
  Factor factor_;
  std::optional<Factor> unit_free_;  // the factor of A, with features in units of their rounding
  std::optional<PivotedQr> graded_;
  Indices graded_order_;
  Indices large_;    // features that graded_ holds only in rotated form
  Matrix rotation_;  // its columns are the combinations of those features
};

}  // namespace lmfast
