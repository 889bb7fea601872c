// What is left of log Γ and its derivatives once their leading terms are taken out. Likelihoods of
// large counts need these remainders, since the leading terms cancel.
#pragma once

#include "lmfast/base/elementary.hpp"

namespace lmfast {

// The asymptotic series are exact to rounding from here on. A smaller argument is raised by this
// many steps of Γ(x + 1) = x·Γ(x).
inline constexpr int kStirlingSteps = 10;

// The Bernoulli numbers B₂, B₄, …, each divided by divisor(its index).
constexpr std::array<double, 8> bernoulli_over(const auto& divisor) {
  std::array terms{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
  for (std::size_t k = 0; k < terms.size(); ++k)
    terms[k] /= divisor(2 * static_cast<double>(k + 1));
  return terms;
}

// log Γ(x + 1) − x·log x + x, for x ≥ 0.
inline simd::Packet stirling_remainder(simd::Packet x) {
  static constexpr auto kSeries = bernoulli_over([](double n) { return n * (n - 1); });
  const auto small = x < kStirlingSteps;
  const simd::Packet raised = small ? x + kStirlingSteps : x;
  const simd::Packet inverse = 1.0 / raised;
  const simd::Packet log_raised = simd::log(raised);
  const simd::Packet leading = (log_raised + std::log(2 * std::numbers::pi)) / 2.0;
  simd::Packet factors = simd::broadcast(1.0);
  simd::unroll<kStirlingSteps>([&](int k) { factors *= (x + (k + 1.0)) * inverse; });
  const simd::Packet lowering =
      (x * (log_raised - simd::log(x))) - simd::log(factors) - double{kStirlingSteps};
  return leading + (inverse * simd::polynomial(inverse * inverse, kSeries)) +
         (small ? lowering : simd::Packet{});
}

// ψ(x) − log x for the digamma function ψ, and its derivative, for x > 0.
struct DigammaRemainder {
  explicit DigammaRemainder(simd::Packet x) {
    static constexpr auto kValues = bernoulli_over([](double n) { return n; });
    static constexpr auto kSlopes = bernoulli_over([](double) { return 1.0; });
    const auto small = x < kStirlingSteps;
    const simd::Packet inverse = 1.0 / (small ? x + kStirlingSteps : x);
    const simd::Packet squared = inverse * inverse;
    value = (-0.5 * inverse) - (squared * simd::polynomial(squared, kValues));
    slope = squared * (0.5 + (inverse * simd::polynomial(squared, kSlopes)));
    if (simd::smallest(x) >= kStirlingSteps) return;
    // Each pair of steps shares one division.
    simd::Packet sum{};
    simd::Packet squares{};
    simd::unroll<kStirlingSteps / 2>([&](int k) {
      const simd::Packet first = x + (2.0 * k);
      const simd::Packet both = 1.0 / (first * (first + 1.0));
      const simd::Packet pair = (first + first + 1.0) * both;
      sum += pair;
      squares += (pair * pair) - (both + both);
    });
    const simd::Packet ratio = double{kStirlingSteps} / x;
    value += small ? simd::log1p(ratio) - sum : simd::Packet{};
    slope += small ? squares - (ratio * inverse) : simd::Packet{};
  }

  simd::Packet value;
  simd::Packet slope;
};

}  // namespace lmfast
