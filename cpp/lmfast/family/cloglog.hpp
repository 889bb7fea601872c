// The complementary log-log link: the probability of an event is 1 − e^−m, for the rate m = eᶻ.
#pragma once

#include "lmfast/family/binomial_link.hpp"

namespace lmfast {

class Cloglog final : public FamilyOf<Cloglog, BinomialLink> {
 public:
  static Packet inverse_link(Packet z) {
    return -simd::exponential(-simd::exponential(z).value).less_one;
  }

  explicit Cloglog(const Response& response) : FamilyOf(response, &at_share) {}

  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                           MatrixRef roots) const override {
    // Below this range an event's loss is −z. Above it, a row without one has a prohibitive loss.
    static constexpr double kLeast = -700;
    static constexpr double kMost = 600;
    const auto first = [](Packet /*y*/, Packet z) {
      return simd::exponential(
                 simd::min(simd::broadcast(kMost), simd::max(simd::broadcast(kLeast), z)))
          .value;
    };
    const auto terms = [](Packet y, Packet z, Packet rate) {
      const simd::Exponential survival = simd::exponential(-rate);
      const Packet over_chance = -1.0 / survival.less_one;
      const Packet odds = survival.value * over_chance;
      const Packet hazard = rate * odds;
      const RowTerms event{simd::log1p(odds) + simd::max(Packet{}, kLeast - z), -hazard,
                           hazard * survival.excess * over_chance, hazard * rate};
      return mixed(y, event, RowTerms{rate, rate, rate, rate});
    };
    return differentiate_by(first, terms, range, scores, wanted, roots);
  }

 private:
  static AtShare at_share(double share) {
    const double rate = -std::log1p(-share);
    return {std::log(rate), rate / share * rate * (1 - share)};
  }
};

}  // namespace lmfast
