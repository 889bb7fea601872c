// Counts with the variance μ. Half the deviance is y·log(y / μ) − (y − μ) = y·(eᵗ − 1 − t) for
// t = log(μ / y), and in that form nothing cancels however large the counts are.
#pragma once

#include "lmfast/family/log_link.hpp"
#include "lmfast/family/stirling.hpp"

namespace lmfast {

class Poisson final : public FamilyOf<Poisson, LogLink> {
 public:
  static OutcomeRange range(double /*shape*/) { return kNotNegative; }
  static Packet constant(Packet y, double /*shape*/) { return -stirling_remainder(y); }
  static Response read(const Observations& data, const Weights& weights) {
    return read_outcomes<Poisson>(data, weights);
  }

  explicit Poisson(const Response& response) : FamilyOf(response, std::identity()) {}

  [[nodiscard]] Edges edges() const override { return Edges::zero; }

  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                           MatrixRef roots) const override {
    const auto terms = [](Packet y, Packet z, Packet log_y) {
      const auto counted = y > kLeastOutcome;
      const simd::Exponential ratio = simd::exponential(z - log_y);
      const Packet mean = counted ? y * ratio.value : ratio.value;
      return RowTerms{counted ? y * ratio.excess : mean, counted ? y * ratio.less_one : mean, mean,
                      mean};
    };
    return differentiate_by(kLogOfOutcome, terms, range, scores, wanted, roots);
  }
};

}  // namespace lmfast
