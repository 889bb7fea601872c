// More columns than rows. The least-norm and the ridge coefficients of any regression lie in the
// span of the (centred) rows. With an orthonormal basis Q of that span, β = Q·γ has ‖β‖ = ‖γ‖, so
// the fit is the same one on the n × r coordinates X·Q. Nothing p × p is formed.
#pragma once

#include "lmfast/linalg/qr.hpp"
#include "lmfast/linalg/rank.hpp"
#include "lmfast/model/columns/regressors.hpp"

namespace lmfast {

// A small p × p matrix costs nothing, and the column route is the more exact.
inline bool is_wide(const ArrayView& x) {
  return x.cols > x.rows && x.cols > 128 && x.remote == nullptr;
}

// A ridge's unpenalised columns stay outside the span, so they do not count.
inline bool is_wide(ArrayView x, const RegressionOptions& options) {
  x.cols -=
      ((options.factors.size() > 0 ? options.factors : options.ridge_units).array() == 0).count();
  return is_wide(x);
}

class RowSpace {
 public:
  // Rows of weight zero are left out of the span. With options.ridge_units, it is the span of the
  // penalised columns in those units, and the unpenalised ones follow its coordinates.
  RowSpace(const ArrayView& x, const Weights& weights, const RegressionOptions& options);

  // The intercept and the ridge for a fit on coordinates().
  [[nodiscard]] RegressionOptions reduced(const RegressionOptions& options) const;

  [[nodiscard]] ArrayView coordinates() const { return ArrayView::of(coordinates_); }
  [[nodiscard]] bool orthogonal() const { return unit_free_.has_value(); }

  // From the parameters of a fit on coordinates() to those for X.
  [[nodiscard]] Matrix expand(const Matrix& params) const;

  // From the rank of a fit on coordinates() to the rank and the aliased columns of X.
  void describe_rank(bool penalized, Index& rank, Indices& aliased) const;

  // Both, for ridge fits.
  template <class Fits>
  void expand_all(Fits& fits) const {
    const Matrix all = expand(side_by_side(fits));
    const Index width = all.cols() / count_of(fits);
    for (Index k = 0; k < count_of(fits); ++k) {
      fits[k].params = all.middleCols(k * width, width);
      describe_rank(true, fits[k].rank, fits[k].aliased);
    }
  }

 private:
  class Observations;

  [[nodiscard]] Observations observations(bool unit_free) const;
  void find_basis(const ArrayView& x, const Weights& weights);
  bool try_cholesky(const Matrix& kernel, const Indices& basis);
  void rotate_large_features(Matrix& observations);
  void factor_graded(const Dependence& dependence);

  Standardized transposed_;
  Vector epsilons_;
  bool intercept_;
  Vector stretch_;  // of each feature, so that its ridge is the plain one; empty for ones
  Indices free_;    // unpenalised features, whose stretch is 0
  Indices live_;    // rows of positive weight
  double scale_;    // keeps the squares of X in range
  Matrix coordinates_;

  // Q = A[:, kept]·R⁻¹ for the observations A, or else it is held by graded_.
  Factor factor_;
  std::optional<Factor> unit_free_;  // of A with each feature in units of its rounding
  std::optional<PivotedQr> graded_;
  Indices graded_order_;
  Indices large_;    // features that graded_ holds only as combinations,
  Matrix rotation_;  // which are its columns
};

}  // namespace lmfast
