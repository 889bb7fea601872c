// Counts with the variance μ + μ² / θ. Half the deviance is y·log(q(y) / q(μ)) + θ·log(p(y) /
// p(μ)), for p(m) = θ / (m + θ) and q = 1 − p. Each logarithm is taken from y − μ, so large counts
// and a large θ lose no digits.
#pragma once

#include "lmfast/family/log_link.hpp"
#include "lmfast/family/stirling.hpp"

namespace lmfast {

class NegativeBinomial final : public FamilyOf<NegativeBinomial, LogLink> {
 public:
  static OutcomeRange range(double /*theta*/) { return kNotNegative; }
  static Packet constant(Packet y, double theta) {
    if (std::isnan(theta)) return Packet{};
    return stirling_remainder(y + theta) - stirling_remainder(simd::broadcast(theta)) -
           stirling_remainder(y) - simd::log1p(y / theta);
  }
  static Response read(const Observations& data, const Weights& weights) {
    return read_outcomes<NegativeBinomial>(data, weights);
  }

  explicit NegativeBinomial(const Response& response)
      : FamilyOf(response, [&](double mean) { return mean / (1 + (mean / response.shape)); }) {}

  [[nodiscard]] bool lacks_shape() const override { return std::isnan(response().shape); }
  [[nodiscard]] Edges edges() const override { return Edges::zero; }

  // log(above / below), given their difference.
  static Packet log_ratio(Packet above, Packet below, Packet difference) {
    const Packet size = simd::log1p(simd::abs(difference) / simd::min(above, below));
    return difference < 0 ? -size : size;
  }

  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                           MatrixRef roots) const override {
    const auto first = [](Packet /*y*/, Packet z) { return inverse_link(z); };
    const auto terms = [theta = response().shape](Packet y, Packet /*z*/, Packet mean) {
      const Packet gap = mean - y;
      const Packet total = mean + theta;
      const Packet inverse = 1.0 / total;
      const Packet of_q = log_ratio(y * total, mean * (y + theta), -theta * gap);
      const Packet loss =
          (y > kLeastOutcome ? y * of_q : Packet{}) + (theta * log_ratio(total, y + theta, gap));
      const Packet expected = theta * inverse * mean;
      return RowTerms{loss, theta * inverse * gap, expected * (y + theta) * inverse, expected};
    };
    return differentiate_by(first, terms, range, scores, wanted, roots);
  }
};

}  // namespace lmfast
