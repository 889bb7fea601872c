// The softmax loss w·[log Σ exp(zₖ) − z_y]. Adding one number to all of a row's scores changes
// nothing, so class 0 has the score 0 and the parameters are contrasts against it.
#pragma once

#include "lmfast/family/classifier.hpp"

namespace lmfast {

class Softmax final : public FamilyOf<Softmax, Classifier> {
 public:
  static Response read(const Observations& data, const Weights& weights) {
    if (data.offset.given()) throw InvalidInput("a multinomial model takes no offset");
    return Family::read(data, weights);
  }

  explicit Softmax(const Response& response) : FamilyOf(response, response.classes) {}

  [[nodiscard]] Index penalized_scores() const override { return classes(); }
  [[nodiscard]] Index grams(Curvature curvature) const override;
  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature curvature,
                           MatrixRef roots) const override;
  [[nodiscard]] Matrix hessian(Matrix grams) const override;
  [[nodiscard]] Matrix ridge_coupling() const override;
  void write_misses(RowRange range, PanelView<double> scores, MatrixRef out) const override;
};

}  // namespace lmfast
