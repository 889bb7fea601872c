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

  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                           MatrixRef roots) const override;
  [[nodiscard]] Matrix misses(const Design& design, const Matrix& params) const override;
  void describe(Writer& out) const override;

 protected:
  [[nodiscard]] std::unique_ptr<Loss> make(const ArrayView& y, const Weights& weights,
                                           const ArrayView& offset) const override;
};

}  // namespace lmfast
