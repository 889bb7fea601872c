// Amounts with a variance in proportion to μᵖ, for a power p above 1 other than 2. Below 2, y can
// be 0. With t = log(μ / y) and E(x) = eˣ − 1 − x, half the deviance is y^(2−p)·[E((2 − p)·t) / (2
// − p) + E((1 − p)·t) / (p − 1)], which is accurate near both limits.
#pragma once

#include "lmfast/family/log_link.hpp"

namespace lmfast {

class Tweedie final : public FamilyOf<Tweedie, LogLink> {
 public:
  static OutcomeRange range(double power) { return power < 2 ? kNotNegative : kPositive; }
  // The density has no closed form, so there is no likelihood.
  static Packet constant(Packet /*y*/, double /*power*/) { return simd::broadcast(kNaN); }
  static Response read(const Observations& data, const Weights& weights) {
    if (!(data.shape > 1) || data.shape == 2)
      throw InvalidInput("the power must be above 1, and 2 is the Gamma family");
    return read_outcomes<Tweedie>(data, weights);
  }

  explicit Tweedie(const Response& response)
      : FamilyOf(response, [&](double mean) { return std::pow(mean, 2 - response.shape); }) {}

  [[nodiscard]] bool is_convex() const override { return response().shape < 2; }
  [[nodiscard]] Edges edges() const override { return is_convex() ? Edges::zero : Edges::none; }

  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                           MatrixRef roots) const override {
    const double a = 2 - response().shape;
    const double b = response().shape - 1;
    const auto terms = [a, b, over_a = 1 / a, over_b = 1 / b](Packet y, Packet z, Packet log_y) {
      const auto positive = y > kLeastOutcome;
      const Packet unit = simd::exponential(a * log_y).value;
      const simd::Exponential rising = simd::exponential(a * (z - log_y));
      const simd::Exponential falling = simd::exponential(b * (log_y - z));
      const Packet expected = unit * rising.value;
      const Packet observed = (a * expected) + (positive ? b * unit * falling.value : Packet{});
      const Packet loss = unit * ((over_a * rising.excess) + (over_b * falling.excess));
      // Far out, each less_one is −1 to rounding, and only the values keep their difference.
      const Packet gap = rising.value + falling.value < 1 ? rising.value - falling.value
                                                          : rising.less_one - falling.less_one;
      return RowTerms{positive ? loss : over_a * expected, positive ? unit * gap : expected,
                      a > 0 ? observed : expected, expected};
    };
    return differentiate_by(kLogOfOutcome, terms, range, scores, wanted, roots);
  }
};

}  // namespace lmfast
