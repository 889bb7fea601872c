// Rounding leaves values on a grid, which outlasts widening them, scaling them and printing them.
#pragma once

#include <bit>
#include <span>

#include "lmfast/base/types.hpp"

namespace lmfast {

// A value's significant bits, from the first 1 to the last, as a whole number.
inline std::uint64_t odd_part(double value) {
  constexpr std::uint64_t kLeadingBit = std::uint64_t{1} << 52U;
  const std::uint64_t bits = (std::bit_cast<std::uint64_t>(value) % kLeadingBit) + kLeadingBit;
  return bits >> static_cast<unsigned>(std::countr_zero(bits));
}

inline int bit_length(double value) { return static_cast<int>(std::bit_width(odd_part(value))); }

// Corrects the epsilon that the bits of a column suggest, from a sample of its values. `declared`
// is that of its type.
double epsilon_by_grid(Vector sample, double by_bits, double declared);

// Whether a few sorted values could have been rounded to float16, and perhaps scaled since.
bool could_be_float16(std::span<const double> values);

}  // namespace lmfast
