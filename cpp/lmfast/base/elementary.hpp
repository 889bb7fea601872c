// exp and log1p on packets, over the ranges that likelihoods need. Both keep their relative
// accuracy down to underflow; Eigen's exp stops at e^−709 and its log1p is not vectorised.
#pragma once

#include <cstdint>
#include <numbers>

#include "lmfast/base/simd.hpp"

namespace lmfast::simd {

// Σ cₖ·xᵏ, as two interleaved Horner chains to halve the latency.
template <std::size_t Terms>
[[gnu::always_inline]] inline Packet polynomial(Packet x, const std::array<double, Terms>& c) {
  static_assert(Terms % 2 == 0);
  const Packet x2 = x * x;
  Packet even = broadcast(c[Terms - 2]);
  Packet odd = broadcast(c[Terms - 1]);
  unroll<(Terms / 2) - 1>([&](int step) {
    const std::size_t k = Terms - 4 - (2 * static_cast<std::size_t>(step));
    even = multiply_add(even, x2, broadcast(c[k]));
    odd = multiply_add(odd, x2, broadcast(c[k + 1]));
  });
  return multiply_add(odd, x, even);
}

// eˣ for x ≤ 0, from x = k·ln 2 + r with |r| ≤ ln 2 / 2. NaN passes through.
[[gnu::always_inline]] inline Packet exp_nonpositive(Packet x) {
  static constexpr auto kTaylor = [] {  // of (eʳ − 1 − r) / r²
    std::array<double, 12> c{0.5};
    for (std::size_t k = 1; k < c.size(); ++k) c[k] = c[k - 1] / static_cast<double>(k + 2);
    return c;
  }();
  constexpr double kLn2High = 0x1.62e42feep-1;  // few bits, so that k·kLn2High is exact
  constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
  // Adding this rounds to an integer, and leaves the exponent field of 2^(k + 64) in the low bits.
  constexpr double kRounder = 0x1.8p52 + 1023 + 64;

  x = max(broadcast(-750.0), x);
  const Packet rounded = multiply_add(x, broadcast(std::numbers::log2e), broadcast(kRounder));
  const Packet k = rounded - kRounder;
  const Packet r = multiply_add(k, broadcast(-kLn2Low), multiply_add(k, broadcast(-kLn2High), x));
  const Packet exp_r = multiply_add(r * r, polynomial(r, kTaylor), r) + 1.0;
  const auto power = __builtin_bit_cast(Lanes<std::uint64_t>, rounded) << 52U;
  return exp_r * __builtin_bit_cast(Packet, power) * 0x1p-64;
}

// log(1 + x) for x ≥ 0, as k·ln 2 + 2·atanh(s), where 1 + x = 2ᵏ·(1 + s) / (1 − s) and |s| < 0.172.
[[gnu::always_inline]] inline Packet log1p_nonnegative(Packet x) {
  static constexpr auto kTaylor = [] {  // of (atanh(s) − s) / s³, in s²
    std::array<double, 10> c{};
    for (std::size_t k = 0; k < c.size(); ++k) c[k] = 1 / static_cast<double>((2 * k) + 3);
    return c;
  }();
  const auto exponent =
      __builtin_bit_cast(Lanes<std::uint64_t>, (1.0 + x) * std::numbers::sqrt2) >> 52U;
  const auto power = __builtin_bit_cast(Packet, exponent << 52U);
  const Packet k = __builtin_bit_cast(Packet, exponent | 0x4330000000000000U) - (0x1p52 + 1023);
  const Packet twice_s = (x - (power - 1.0)) / (0.5 * (x + (power + 1.0)));
  const Packet s2 = 0.25 * twice_s * twice_s;
  const Packet reduced = multiply_add(twice_s * s2, polynomial(s2, kTaylor), twice_s);
  return multiply_add(k, broadcast(std::numbers::ln2), reduced);
}

}  // namespace lmfast::simd
