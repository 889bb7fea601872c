#include "lmfast/data/precision.hpp"

#include <array>
#include <bit>
#include <numeric>

#include "lmfast/base/reduce.hpp"
#include "lmfast/data/design.hpp"

namespace lmfast {
namespace {

constexpr Index kRowsAtOnce = 128;

// A value's significant bits, from the first 1 to the last, as a whole number.
std::uint64_t odd_part(double value) {
  constexpr std::uint64_t kLeadingBit = std::uint64_t{1} << 52U;
  const std::uint64_t bits = (std::bit_cast<std::uint64_t>(value) % kLeadingBit) + kLeadingBit;
  return bits >> static_cast<unsigned>(std::countr_zero(bits));
}

int bit_length(double value) { return static_cast<int>(std::bit_width(odd_part(value))); }

// Gathers evidence, from the bits of a column's values, of whether a narrow type rounded them.
class Digits {
 public:
  // `declared` is the epsilon of the column's type, or of a column that it was computed from.
  explicit Digits(double declared)
      : declared_(std::max(declared, kFloatEpsilon)),
        coarse_(declared >= kFloatEpsilon),
        bits_(declared < kHalfEpsilon ? 24 : 11),
        whole_from_(std::ldexp(1.0, bits_)) {}

  void see(double value) {
    if (plain(value)) return;
    const int length = bit_length(value);
    // Halves and quarters, as in Julian dates, fill float32's bits once they are in the millions.
    const bool everyday = !coarse_ && std::abs(value) < 0x1p26 && 4 * value == std::rint(4 * value);
    if (length > bits_) {
      wide_ = true;
    } else if (everyday) {
      on_last_bit_ |= length == bits_;
    } else if (6 * length < 5 * bits_) {
      ++short_;
    } else if (std::abs(value) < whole_from_) {
      ++full_;
    } else {
      ++large_;
      shared_factor_ = std::gcd(shared_factor_, odd_part(value));
    }
  }

  // Examines the values of consecutive rows, skipping those of weight 0.
  void see(std::span<const double> values, const Weights& weights, Index first_row) {
    if (values[0] != 0 && weights[first_row] > 0) see(values[0]);
    if (wide_) return;
    Index plain_values = 0;
    for (const double value : values) {
      plain_values += Index{plain(value)};
      nonzero_ += Index{value != 0};
    }
    for (Index i = 1; plain_values < count_of(values) && i < count_of(values) && !wide_; ++i) {
      if (weights[first_row + i] > 0) see(values[i]);
    }
  }

  // A column of a narrow type is exact only if all its values are. For others, a few dozen will do.
  [[nodiscard]] bool settled() const { return inexact() || (!coarse_ && nonzero_ >= 32); }

  [[nodiscard]] double epsilon() const {
    if (inexact()) return wide_ && !coarse_ ? kEpsilon : declared_;
    // Halves and quarters that fill the bits may be exact or not, so budget just one rounding.
    return on_last_bit_ ? kFloatEpsilon / 16 : 0;
  }

 private:
  [[nodiscard]] bool plain(double value) const {
    return std::abs(value) <= whole_from_ && value == std::rint(value);
  }

  [[nodiscard]] bool inexact() const {
    if (wide_ || (coarse_ && full_ + large_ > 0)) return true;
    // Midnights in seconds and round sums of money fit float32 too, but they share an odd factor.
    // Fewer than four large values could fit by chance.
    const Index rounded = full_ + (large_ >= 4 && shared_factor_ == 1 ? large_ : 0);
    // Rounding leaves 31 values in 32 using nearly all the bits, so a quarter is proof enough.
    return 3 * rounded > short_;
  }

  double declared_;  // the epsilon of the narrow type in question
  bool coarse_;
  int bits_;                  // the significant bits of that type
  double whole_from_;         // it holds every whole number up to here, and no fraction beyond
  bool wide_ = false;         // some value has more than bits_ bits
  bool on_last_bit_ = false;  // some half or quarter has exactly bits_ bits
  Index short_ = 0;           // values that leave several bits unused, which rounding seldom does
  Index full_ = 0;            // values that use nearly all the bits
  Index large_ = 0;           // full values so large that the narrow type has no fractions there
  Index nonzero_ = 0;
  std::uint64_t shared_factor_ = 0;
};

Vector epsilons_in(const ArrayView& x, const Weights& weights, RowRange task) {
  const Vector declared = x.epsilons();
  std::vector<Digits> digits;
  std::vector<std::pair<Index, ArrayView>> open;
  for (Index j = 0; j < x.cols; ++j) {
    digits.emplace_back(declared[j]);
    const ArrayView column = x.column(j);
    if (column.given() && column.scalar < Scalar::int64) open.emplace_back(j, column);
  }
  std::array<double, kRowsAtOnce> buffer{};
  for (Index first = task.first; first < task.end() && !open.empty(); first += kRowsAtOnce) {
    const RowRange rows{first, std::min(kRowsAtOnce, task.end() - first)};
    for (const auto& [j, column] : open) {
      column.read(rows, buffer.data());
      digits[j].see(std::span(buffer).first(rows.count), weights, rows.first);
    }
    std::erase_if(open, [&](const auto& entry) { return digits[entry.first].settled(); });
  }
  for (Index i = task.first; is_sparse(x) && i < task.end(); ++i) {
    const SparseRows& sparse = x.table->sparse();
    for (Index k = sparse.starts[i]; weights[i] > 0 && k < sparse.starts[i + 1]; ++k) {
      if (sparse.values[k] != 1) digits[sparse.columns[k]].see(sparse.values[k]);
    }
  }
  return Vector::NullaryExpr(x.cols, [&](Index j) { return digits[j].epsilon(); });
}

Vector epsilons_by_bits(const ArrayView& x, const Weights& weights) {
  Vector first = epsilons_in(x, weights, {0, std::min(x.rows, kRowsAtOnce)});
  if (x.rows <= kRowsAtOnce || (first.array() > 0).all()) return first;
  const auto cols = static_cast<double>(x.cols);
  const Partition tasks(x.rows, kRowsAtOnce, is_sparse(x) ? x.table->entries_per_row() : cols,
                        8 * kRowsAtOnce * cols);
  return reduce(
      tasks, [&](RowRange task) { return epsilons_in(x, weights, task); }, keep_larger<Vector>);
}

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

// Scaling or shifting a float32 column in float64 fills its bits, but its values stay on a grid.
// Returns the epsilon that this shows, or 0.
double epsilon_of_scaled_grid(std::span<const double> values, double typical_size) {
  constexpr Index kAtEnd = 24;  // so many are all an even number of steps apart once in 1e7
  if (count_of(values) < 2 * kAtEnd) return 0;
  const double size = std::max(-values.front(), values.back());
  const double low = common_spacing(values.first(kAtEnd), size);
  const double high = common_spacing(values.last(kAtEnd), size);
  const double spacing = std::max(low, high);
  if (spacing == 0 || spacing > 0x1p-17 * (values.back() - values.front())) return 0;
  // A round spacing, such as a cent or a minute, is that of values as they were recorded.
  const double digits = spacing / std::pow(10, std::floor(std::log10(spacing)) - 3);
  if (std::abs(std::remainder(digits, 1)) < 1e-4) return 0;
  const double origin = high > low ? values.back() : values.front();
  const auto on_grid = [&](double parts) {
    return std::ranges::count_if(values, [&](double value) {
      return std::abs(std::remainder((value - origin) / spacing * parts, 1)) < 4e-3;
    });
  };
  // Values whose gaps are mostly far wider multiples were not rounded to this grid.
  Index wide_gaps = 0;
  for (Index i = 1; i < count_of(values); ++i)
    wide_gaps += Index{std::abs(std::remainder((values[i] - values[i - 1]) / spacing, 16)) < 0.01};
  if (2 * wide_gaps > count_of(values)) return 0;
  // Only floating-point values halve their spacing again and again. Any other grid may be that of
  // exact values, so it gets a budget of a third of a step, which is one rounding with no margin.
  const bool floating = on_grid(2) >= on_grid(1) + 6 && on_grid(8) >= on_grid(2) + 6;
  return floating ? std::max(spacing / size, kFloatEpsilon) : spacing / (12.5 * typical_size);
}

// Corrects the epsilon that the bits of a column suggest, from a sample of its values.
double epsilon_by_grid(Vector sample, double by_bits, double declared) {
  if (by_bits > kFloatEpsilon || sample.size() == 0 || !sample.allFinite()) return by_bits;
  // The rank rule multiplies an epsilon by about this.
  const double typical_size =
      std::abs(sample.mean()) +
      ((sample.array() - sample.mean()).matrix().stableNorm() / std::sqrt(sample.size()));
  std::span<double> values(sample.data(), sample.size());
  std::ranges::sort(values);
  values = values.first(std::ranges::unique(values).begin() - values.begin());
  if (rounded_to_float16(values)) return kHalfEpsilon;
  if (by_bits == kFloatEpsilon && declared == kEpsilon && on_one_binary_grid(values)) return 0;
  return by_bits == kEpsilon ? std::max(kEpsilon, epsilon_of_scaled_grid(values, typical_size))
                             : by_bits;
}

}  // namespace

Vector epsilons_by_value(const ArrayView& x, const Weights& weights) {
  if (Source* source = x.source())
    return source->run<epsilons_by_value, keep_larger<Vector>>(x, weights);
  Vector epsilons = epsilons_by_bits(x, weights);
  if (is_sparse(x) && x.cols > kMaxGramSize) return epsilons;
  // The grids show best in rows from all over the data, which may be sorted.
  constexpr Index kSampled = 192;
  Indices rows(std::min(x.rows, kSampled));
  for (Index k = 0; k < count_of(rows); ++k) rows[k] = k * x.rows / count_of(rows);
  std::erase_if(rows, [&](Index i) { return weights[i] == 0; });
  Matrix sample(count_of(rows), x.cols);
  Standardized::as_given(x).pack(rows, sample.data(), sample.rows());
  const Vector declared = x.epsilons();
  for_each_index(x.cols, 500.0 * kSampled, [&](Index j) {
    if (x.column(j).scalar < Scalar::int64)
      epsilons[j] = epsilon_by_grid(sample.col(j), epsilons[j], declared[j]);
  });
  return epsilons;
}

bool may_be_float16(const Sketch& x) {
  return std::ranges::any_of(first_indices(x.values.cols()), [&](Index j) {
    const int longest = x.values.col(j).unaryExpr(&bit_length).maxCoeff();
    const bool years_or_counts = x.values.col(j).array().abs().maxCoeff() <= 2048 &&
                                 (x.values.col(j).array() == x.values.col(j).array().rint()).all();
    return longest >= 9 && longest <= 11 && !years_or_counts;
  });
}

}  // namespace lmfast
