// Sums and products that keep their rounding error, for about 32 digits. They rely on the compiler
// evaluating exactly what is written: no -ffast-math, and -ffp-contract=off.
#pragma once

#include <tuple>

#include "lmfast/base/simd.hpp"

namespace lmfast {

// The number high + low. T is double or a packet.
template <class T>
struct DoubleDouble {
  T high{};
  T low{};

  [[nodiscard]] T rounded() const { return high + low; }

  // Adds by two-sum (Knuth, 1969). `low` is left to grow: it only ever holds rounding errors.
  DoubleDouble& operator+=(const DoubleDouble& other) {
    const T sum = high + other.high;
    const T taken = sum - high;
    low += ((high - (sum - taken)) + (other.high - taken)) + other.low;
    high = sum;
    return *this;
  }

  // Returns the same number, with `low` below half an ulp of `high`.
  [[nodiscard]] DoubleDouble normalized() const { return DoubleDouble{high} += DoubleDouble{low}; }

  static auto members(auto& self) { return std::tie(self.high, self.low); }
};

template <class T>
DoubleDouble<T> exact_product(T a, T b) {
  const T product = a * b;
  if constexpr (std::is_same_v<T, double>) {
    return {product, std::fma(a, b, -product)};
  } else if constexpr (simd::kFusedMultiplyAdd) {
    return {product, simd::multiply_add(a, b, -product)};
  } else {  // Split each factor into halves of 26 bits, which multiply exactly (Dekker, 1971).
    const auto top_half = [](T value) {
      const T scaled = value * (0x1p27 + 1);
      return scaled - (scaled - value);
    };
    const T a1 = top_half(a);
    const T b1 = top_half(b);
    const T a2 = a - a1;
    const T b2 = b - b1;
    return {product, ((a1 * b1) - product + (a1 * b2) + (a2 * b1)) + (a2 * b2)};
  }
}

template <class T>
DoubleDouble<T> operator*(const DoubleDouble<T>& a, T b) {
  DoubleDouble<T> product = exact_product(a.high, b);
  product.low = simd::multiply_add(a.low, b, product.low);
  return product;
}

}  // namespace lmfast
