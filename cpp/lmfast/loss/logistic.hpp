// The binomial loss w·[log(1 + eᶻ) − y·z], for z = score + offset and a share of events 0 ≤ y ≤ 1.
#pragma once

#include "lmfast/data/labels.hpp"
#include "lmfast/loss/loss.hpp"

namespace lmfast {

class LogisticLoss : public Loss {
 public:
  // `offset` may be empty.
  LogisticLoss(const ArrayView& y, const Weights& weights, const ArrayView& offset)
      : Loss(y, weights, offset, class_totals(y, weights, 2)) {}

  [[nodiscard]] Index grams(Curvature curvature) const override {
    return curvature == Curvature::none ? 0 : 1;
  }
  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                           MatrixRef roots) const override;
  [[nodiscard]] Matrix hessian(Matrix gram) const override { return gram; }
  [[nodiscard]] Matrix ridge_coupling() const override { return Matrix::Ones(1, 1); }
  [[nodiscard]] Matrix misses(const Design& design, const Matrix& params) const override;

 protected:
  [[nodiscard]] std::unique_ptr<Loss> make(const ArrayView& y, const Weights& weights,
                                           const ArrayView& offset) const override;
};

}  // namespace lmfast
