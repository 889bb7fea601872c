// exp and log on packets. They keep their relative accuracy down to underflow; Eigen's exp stops at
// e^−709 and its log1p is not vectorised.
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

// Splits x into k·ln 2 + r with |r| ≤ ln 2 / 2, so that eˣ = 2ᵏ·eʳ. The power of two is held as
// 2^(k + lift), which the caller's `lift` must keep in the range of normal numbers.
struct ReducedExponent {
  [[gnu::always_inline]] ReducedExponent(Packet x, Packet lift) {
    static constexpr auto kTaylor = [] {  // of (eʳ − 1 − r) / r²
      std::array<double, 12> c{0.5};
      for (std::size_t n = 1; n < c.size(); ++n) c[n] = c[n - 1] / static_cast<double>(n + 2);
      return c;
    }();
    constexpr double kLn2High = 0x1.62e42feep-1;  // few bits, so that k·kLn2High is exact
    constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
    // Adding this rounds to an integer, and leaves the exponent field of the power in the low bits.
    const Packet rounder = lift + (0x1.8p52 + 1023);
    const Packet rounded = multiply_add(x, broadcast(std::numbers::log2e), rounder);
    k = rounded - rounder;
    r = multiply_add(k, broadcast(-kLn2Low), multiply_add(k, broadcast(-kLn2High), x));
    series = polynomial(r, kTaylor);
    power = __builtin_bit_cast(Packet, __builtin_bit_cast(Lanes<std::uint64_t>, rounded) << 52U);
  }

  [[nodiscard]] Packet expm1_of_r() const { return multiply_add(r * r, series, r); }

  Packet k;
  Packet r;
  Packet series;
  Packet power;
};

// eˣ for x ≤ 0. NaN passes through.
[[gnu::always_inline]] inline Packet exp_nonpositive(Packet x) {
  const ReducedExponent reduced(max(broadcast(-750.0), x), broadcast(64.0));
  return (reduced.expm1_of_r() + 1.0) * reduced.power * 0x1p-64;
}

// Each keeps its relative accuracy near x = 0 too.
struct Exponential {
  Packet value;     // eˣ
  Packet less_one;  // eˣ − 1
  Packet excess;    // eˣ − 1 − x
};

[[gnu::always_inline]] inline Exponential exponential(Packet x) {
  const auto rising = x > 0;
  const ReducedExponent reduced(min(broadcast(750.0), max(broadcast(-750.0), x)),
                                rising ? broadcast(-64.0) : broadcast(64.0));
  const Packet small = reduced.expm1_of_r();
  const Packet value =
      (small + 1.0) * reduced.power * (rising ? broadcast(0x1p64) : broadcast(0x1p-64));
  const auto near_zero = reduced.k == 0;
  return {value, near_zero ? small : value - 1.0,
          near_zero ? x * x * reduced.series : value - 1.0 - x};
}

// log(base + x) as k·ln 2 + 2·atanh(s), where base + x = 2ᵏ·(1 + s) / (1 − s) and |s| < 0.172.
template <int Base>
[[gnu::always_inline]] inline Packet log_of_sum(Packet x) {
  static constexpr auto kTaylor = [] {  // of (atanh(s) − s) / s³, in s²
    std::array<double, 10> c{};
    for (std::size_t k = 0; k < c.size(); ++k) c[k] = 1 / static_cast<double>((2 * k) + 3);
    return c;
  }();
  const auto plus = [](Packet value, double base) { return Base == 0 ? value : value + base; };
  const auto exponent =
      __builtin_bit_cast(Lanes<std::uint64_t>, plus(x, Base) * std::numbers::sqrt2) >> 52U;
  const auto power = __builtin_bit_cast(Packet, exponent << 52U);
  const Packet k = __builtin_bit_cast(Packet, exponent | 0x4330000000000000U) - (0x1p52 + 1023);
  const Packet twice_s = (x - plus(power, -Base)) / (0.5 * (x + plus(power, Base)));
  const Packet s2 = 0.25 * twice_s * twice_s;
  const Packet reduced = multiply_add(twice_s * s2, polynomial(s2, kTaylor), twice_s);
  return multiply_add(k, broadcast(std::numbers::ln2), reduced);
}

// log(1 + x) for x > −1.
[[gnu::always_inline]] inline Packet log1p(Packet x) { return log_of_sum<1>(x); }

// log x. Anything below the least normal number counts as that, so 0·log 0 is 0.
[[gnu::always_inline]] inline Packet log(Packet x) {
  return log_of_sum<0>(max(broadcast(std::numeric_limits<double>::min()), x));
}

}  // namespace lmfast::simd
