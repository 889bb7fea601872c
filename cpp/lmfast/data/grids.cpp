#include "lmfast/data/grids.hpp"

#include <charconv>
#include <numeric>
#include <ranges>
#include <utility>

namespace lmfast {
namespace {

// Below, `values` are the sorted, distinct values of a sample.

// Exact multiples of an eighth, say, can fill 11 bits too, but only within one binade, and
// multiples of 5 share a factor. Values that were rounded to float16 fill the bits in every binade.
bool rounded_to_float16(std::span<const double> values) {
  constexpr Index kProof = 12;  // so many values fill the bits by chance about once in 1e5
  int lowest = std::numeric_limits<int>::max();
  for (const double value : values) {
    if (bit_length(value) > 11) return false;
    if (bit_length(value) == 11) lowest = std::min(lowest, std::ilogb(value));
  }
  Index full = 0;
  Index higher = 0;
  std::uint64_t factor = 0;
  for (const double value : values) {
    full += Index{bit_length(value) == 11};
    if (bit_length(value) < 11 || std::ilogb(value) == lowest) continue;
    ++higher;
    factor = std::gcd(factor, odd_part(value));
  }
  return higher >= kProof && factor == 1 && 3 * full > count_of(values);
}

// Whether they lie on one grid that float32 holds throughout, as counts of pages in bytes do.
// Rounding would have left the smaller values a finer one.
bool on_one_binary_grid(std::span<const double> values) {
  constexpr Index kProof = 16;
  const double half = std::ldexp(1.0, std::ilogb(std::max(-values.front(), values.back())));
  const double spacing = half * kFloatEpsilon;
  return std::ranges::all_of(values, [&](double v) { return std::fmod(v, spacing) == 0; }) &&
         std::ranges::count_if(values, [&](double v) { return std::abs(v) < half; }) >= kProof;
}

// The widest grid that these sorted values lie on, to within the rounding of numbers of this
// `size`, or 0 if it is far finer than float32's. This is Euclid's algorithm, with a bound on the
// error of each remainder. The errors grow least if the short gaps come first.
double common_spacing(std::span<const double> values, double size) {
  const double error = 2 * kEpsilon * size;
  const double finest = 0x1p-30 * size;
  std::vector<double> gaps(values.size() - 1);
  std::ranges::transform(values.subspan(1), values, gaps.begin(), std::minus());
  std::ranges::sort(gaps);
  double spacing = gaps.front();
  double spacing_error = error;
  for (const double gap : gaps) {
    if (spacing <= finest) return 0;
    double larger = spacing;
    double larger_error = spacing_error;
    double smaller = std::abs(std::remainder(gap, spacing));
    double smaller_error = error + (gap / spacing * spacing_error);
    double parts = 1;  // `smaller` is this many times the gap, less a multiple of the spacing
    for (double earlier_parts = 0; smaller > smaller_error;) {
      const double quotient = std::floor(larger / smaller);
      larger = std::exchange(smaller, std::abs(larger - (quotient * smaller)));
      larger_error = std::exchange(smaller_error, larger_error + (quotient * smaller_error));
      earlier_parts = std::exchange(parts, earlier_parts + (quotient * parts));
    }
    const double count = std::rint(gap / spacing * parts);
    spacing = gap / count;
    spacing_error = error / count;
  }
  return spacing > finest ? spacing : 0;
}

// Scaling or shifting a narrow column in float64 fills its bits, but its values stay on a grid.
// Returns the epsilon that this shows, which is 0 for a coarse grid as it is for whole numbers.
// The `sample` is sorted too, but keeps its repeats.
double epsilon_of_scaled_grid(std::span<const double> values, std::span<const double> sample,
                              double typical_size) {
  constexpr Index kLeast = 16;
  if (count_of(values) < kLeast) return kEpsilon;
  // The spacing is widest at one end. 24 values are all an even number of steps apart once in 1e7.
  const Index at_end = std::clamp<Index>(count_of(values) / 6, 6, 24);
  const double size = std::max(-values.front(), values.back());
  const double low = common_spacing(values.first(at_end), size);
  const double high = common_spacing(values.last(at_end), size);
  const double spacing = std::max(low, high);
  const double steps = (values.back() - values.front()) / spacing;
  if (spacing == 0 || steps < 128) return kEpsilon;
  // A round spacing, such as a cent or a minute, is that of values as they were recorded.
  const double digits = spacing / std::pow(10, std::floor(std::log10(spacing)) - 3);
  if (std::abs(std::remainder(digits, 1)) < 1e-4) return kEpsilon;
  const double origin = high > low ? values.back() : values.front();
  const auto is_on_grid = [&](double parts) {
    return [=](double value) {
      return std::abs(std::remainder((value - origin) / spacing * parts, 1)) < 4e-3;
    };
  };
  const auto on_grid = [&](double parts) {
    return std::ranges::count_if(values, is_on_grid(parts));
  };
  // Values whose gaps are mostly far wider multiples were not rounded to this grid.
  Index wide_gaps = 0;
  for (Index i = 1; i < count_of(values); ++i)
    wide_gaps += Index{std::abs(std::remainder((values[i] - values[i - 1]) / spacing, 16)) < 0.01};
  if (2 * wide_gaps > count_of(values)) return kEpsilon;
  if (steps <= 0x1p17) {
    // So coarse a grid is nearly always that of exact values. But float16 has finer, binary steps
    // throughout a stretch of 2,048 of them, and nowhere else. Answers that people rounded to
    // various steps could look like that only by chance.
    const auto first = std::ranges::find_if_not(sample, is_on_grid(1));
    const auto last = std::ranges::find_if_not(std::views::reverse(sample), is_on_grid(1)).base();
    const auto finer =
        static_cast<double>(count_of(sample) - std::ranges::count_if(sample, is_on_grid(1)));
    const auto stretch = static_cast<double>(last - first);
    const double outside = static_cast<double>(count_of(sample)) - stretch;
    const bool nested = 10 * on_grid(256) >= 9 * count_of(values);
    const bool float16 = nested && finer >= 12 && std::pow(1 - (finer / stretch), outside) < 1e-5 &&
                         last[-1] - *first < 2048 * spacing;
    if (float16) return std::max(spacing / size, kHalfEpsilon);
    return nested ? 0 : kEpsilon;
  }
  // Only floating-point values halve their spacing again and again.
  const Index proof = std::clamp<Index>(count_of(values) / 32, 1, 6);
  if (on_grid(2) >= on_grid(1) + proof && on_grid(16) >= on_grid(2) + proof)
    return std::max(spacing / size, kFloatEpsilon);
  // Any other grid may be that of exact values, and must be if float32 has too few steps for it.
  const double middle_half = values[3 * values.size() / 4] - values[values.size() / 4];
  if (middle_half * kFloatEpsilon > spacing && on_grid(2) == count_of(values) &&
      values.size() >= 48)
    return kEpsilon;
  // Its budget has no margin. The rank rule multiplies the result by 4·typical_size.
  const double steps_allowed = on_grid(2) > on_grid(1) ? 0.5 : 0.32;
  return steps_allowed * spacing / (4 * typical_size);
}

// Whether they are float32 values as a CSV file holds them: each in the fewest digits that identify
// it. A short decimal passes for that anyway. One whose last digit is finer than float32's spacing
// passes only by a chance in proportion to that digit's unit.
bool printed_from_float32(std::span<const double> values) {
  double chance = 1;
  for (const double value : values) {
    const double size = std::abs(value);
    const auto narrow = static_cast<float>(size);
    if (!std::isfinite(narrow)) return false;
    std::array<char, 32> text{};
    char* end = std::to_chars(text.data(), &text.back(), narrow, std::chars_format::scientific).ptr;
    double printed = 0;
    std::from_chars(text.data(), end, printed);
    if (!(std::abs(printed - size) <= 4 * kEpsilon * size)) return false;
    if (printed == narrow) continue;
    const char* exponent = std::find(text.data(), end, 'e');
    const auto decimals = std::max<Index>(exponent - text.data() - 2, 0);
    const double unit = std::pow(10, std::strtol(exponent + 1, nullptr, 10) - decimals);
    chance *= std::min(1.0, unit / std::ldexp(kFloatEpsilon, std::ilogb(narrow)));
  }
  return chance < 0.2;  // In some binades only one value in forty has such a digit.
}

}  // namespace

double epsilon_by_grid(Vector sample, double by_bits, double declared) {
  if (by_bits > kFloatEpsilon || sample.size() == 0 || !sample.allFinite()) return by_bits;
  // The rank rule multiplies an epsilon by about this.
  const double typical_size =
      std::abs(sample.mean()) +
      ((sample.array() - sample.mean()).matrix().stableNorm() / std::sqrt(sample.size()));
  const std::span<double> sorted(sample.data(), sample.size());
  std::ranges::sort(sorted);
  std::vector<double> values;
  std::ranges::unique_copy(sorted, std::back_inserter(values));
  if (rounded_to_float16(values)) return kHalfEpsilon;
  if (by_bits == kFloatEpsilon && declared == kEpsilon && on_one_binary_grid(values)) return 0;
  if (by_bits != kEpsilon) return by_bits;
  if (printed_from_float32(values)) return kFloatEpsilon;
  return epsilon_of_scaled_grid(values, sorted, typical_size);
}

bool could_be_float16(std::span<const double> values) {
  const int longest = std::ranges::max(values | std::views::transform(bit_length));
  if (longest <= 24) {
    const bool years_or_counts = std::ranges::all_of(
        values, [](double value) { return std::abs(value) <= 2048 && value == std::rint(value); });
    return longest >= 9 && longest <= 11 && !years_or_counts;
  }
  std::vector<double> distinct;
  std::ranges::unique_copy(values, std::back_inserter(distinct));
  return distinct.size() > 3 &&
         common_spacing(distinct, std::max(-values.front(), values.back())) > 0;
}

}  // namespace lmfast
