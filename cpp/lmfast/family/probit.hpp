// The probability of an event is Φ(z), the normal distribution function. Every term comes from
// Mills's ratio Φ(−a) / φ(a) at a = |z|, which neither underflows nor cancels in the tails.
#pragma once

#include "lmfast/family/binomial_link.hpp"

namespace lmfast {

class Probit final : public FamilyOf<Probit, BinomialLink> {
 public:
  static Packet inverse_link(Packet z) {
    const Packet tail = density(z) * mills_ratio(simd::abs(z));
    return z < 0 ? tail : 1.0 - tail;
  }

  explicit Probit(const Response& response) : FamilyOf(response, &at_share) {}

  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                           MatrixRef roots) const override {
    const auto first = [](Packet /*y*/, Packet z) { return density(z); };
    const auto terms = [](Packet y, Packet z, Packet height) {
      // By symmetry, no event at z is an event at −z. Only a share needs both.
      const Packet sign = y > 0 ? simd::broadcast(1.0) : simd::broadcast(-1.0);
      RowTerms own = of_event(sign * z, height);
      own.slope *= sign;
      if (simd::sum(y * (1.0 - y)) == 0) return own;
      RowTerms none = of_event(-z, height);
      none.slope = -none.slope;
      return mixed(y, own, none);
    };
    return differentiate_by(first, terms, range, scores, wanted, roots);
  }

 private:
  static Packet density(Packet z) {
    return simd::exp_nonpositive(-0.5 * z * z) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  }

  // The polynomial is a Chebyshev fit to (1 + a) times the ratio, in (a − 5) / (a + 5).
  static Packet mills_ratio(Packet a) {
    static constexpr std::array kFit{
        1.1568486282918946,      -0.2294875382521129,    0.07778159886873764,
        0.02507217930161715,     -0.06617760077909461,   0.06150504584074597,
        -0.03802659218586716,    0.016348231274349995,   -0.0042012903289861386,
        1.9530682704042314e-05,  0.00045704392266072,    -0.00013437445842160464,
        -2.4805835828998953e-05, 2.2710081536644496e-05, -1.7633721137504215e-07,
        -3.2780889332747656e-06, 3.2054886338682205e-07, 4.92889412763629e-07,
        -6.589393318333421e-08,  -7.821049220473805e-08, 9.094218432472913e-09,
        1.1281645525139734e-08,  -7.077031841982677e-10, -9.99802240829343e-10};
    return simd::polynomial(1.0 - (10.0 / (a + 5.0)), kFit) / (1.0 + a);
  }

  // `height` is the density at z.
  [[gnu::always_inline]] static RowTerms of_event(Packet z, Packet height) {
    const Packet a = simd::abs(z);
    const Packet ratio = mills_ratio(a);
    const Packet unlikely = 1.0 / ratio;  // These two are φ / Φ at −a and at a.
    const Packet likely = height / (1.0 - (height * ratio));
    const auto surprising = z < 0;
    const Packet logarithm = simd::log1p(surprising ? unlikely - 1.0 : likely * ratio);
    const Packet hazard = surprising ? unlikely : likely;
    // Far on the wrong side, hazard + z cancels while the curvature tends to 1.
    return {logarithm + (surprising ? 0.5 * ((a * a) + std::log(2 * std::numbers::pi)) : Packet{}),
            -hazard, z < -1e4 ? simd::broadcast(1.0) : hazard * (hazard + z), likely * unlikely};
  }

  // Pólya's approximation to the quantile.
  static AtShare at_share(double share) {
    const double size =
        std::sqrt(-std::numbers::pi / 2 * std::log(std::min(1.0, 4 * share * (1 - share))));
    const Packet z = simd::broadcast(std::copysign(size, share - 0.5));
    return {z[0], of_event(z, density(z)).expected[0]};
  }
};

}  // namespace lmfast
