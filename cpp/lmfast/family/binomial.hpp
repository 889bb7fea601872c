// The binomial loss w·[log(1 + eᶻ) − y·z], for z = score + offset and a share of events 0 ≤ y ≤ 1.
#pragma once

#include "lmfast/family/classifier.hpp"
#include "lmfast/family/sigmoid.hpp"

namespace lmfast {

class Binomial final : public FamilyOf<Binomial, Classifier> {
 public:
  // Successes out of trials become a share of events, with the trials as a weight. Without trials
  // or classes, y is such a share already.
  static Response read(const Observations& data, const Weights& weights);
  static simd::Packet inverse_link(simd::Packet score) { return Sigmoid(score).event(); }

  explicit Binomial(const Response& response) : FamilyOf(response, Index{2}) {}

  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                           MatrixRef roots) const override;
  void write_misses(RowRange range, PanelView<double> scores, MatrixRef out) const override;
};

}  // namespace lmfast
