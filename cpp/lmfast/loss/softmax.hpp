// The softmax loss w·[log Σ exp(zₖ) − z_y]. Adding one number to all of a row's scores changes
// nothing, so class 0 has the score 0 and the parameters are contrasts against it.
#pragma once

#include "lmfast/loss/loss.hpp"

namespace lmfast {

class SoftmaxLoss : public Loss {
 public:
  // `y` holds class indices.
  SoftmaxLoss(const ArrayView& y, const Weights& weights, Index classes);

  [[nodiscard]] Index penalized_scores() const override { return classes(); }
  [[nodiscard]] Index grams(Curvature curvature) const override;
  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature curvature,
                           MatrixRef roots) const override;
  [[nodiscard]] Matrix hessian(Matrix grams) const override;
  [[nodiscard]] Matrix ridge_coupling() const override;
  [[nodiscard]] Matrix misses(const Design& design, const Matrix& params) const override;
  void describe(Writer& out) const override;

 protected:
  [[nodiscard]] std::unique_ptr<Loss> make(const ArrayView& y, const Weights& weights,
                                           const ArrayView& offset) const override;
};

}  // namespace lmfast
