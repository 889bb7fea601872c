// The binomial loss w·[log(1 + eᶻ) − y·z], for z = score + offset and a share of events 0 ≤ y ≤ 1.
#pragma once

#include "lmfast/loss/loss.hpp"

namespace lmfast {

class LogisticLoss : public Loss {
 public:
  // `offset` may be empty.
  LogisticLoss(const ArrayView& y, const Weights& weights, const ArrayView& offset);

  [[nodiscard]] const Weights& weights() const override { return weights_; }
  [[nodiscard]] Index width() const override { return 1; }
  [[nodiscard]] Index grams() const override { return 1; }
  [[nodiscard]] Matrix hessian(Matrix gram) const override { return gram; }
  LossTotals differentiate(RowRange rows, MatrixRef scores, MatrixRef roots) const override;
  [[nodiscard]] const Vector& class_weights() const override { return class_weights_; }
  [[nodiscard]] std::unique_ptr<Loss> sampled(const SampledDesign& sample) const override;
  [[nodiscard]] Constraints constraints(const Design& design, const Matrix& params) const override;

 private:
  struct Rows;

  ArrayView y_;
  Weights weights_;
  ArrayView offset_;
  Vector class_weights_;
};

}  // namespace lmfast
