#include "lmfast/data/precision.hpp"

#include <array>
#include <bit>
#include <numeric>

#include "lmfast/base/reduce.hpp"
#include "lmfast/data/design.hpp"
#include "lmfast/data/grids.hpp"

namespace lmfast {
namespace {

constexpr Index kRowsAtOnce = 128;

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

// So many of the indices below `total`, evenly spaced.
Indices evenly_spaced(Index count, Index total) {
  Indices picked(count);
  for (Index k = 0; k < count; ++k) picked[k] = k * total / count;
  return picked;
}

}  // namespace

RoundingEvidence RoundingEvidence::of(const ArrayView& x, const Weights& weights) {
  if (Source* source = x.source()) return source->run<of>(x, weights);
  // The grids show best in rows from all over the data, which may be sorted.
  const bool too_wide = is_sparse(x) && x.cols > kMaxGramSize;
  Indices rows = evenly_spaced(too_wide ? 0 : std::min(x.rows, kSampled), x.rows);
  std::erase_if(rows, [&](Index i) { return weights[i] == 0; });
  Matrix sample(count_of(rows), x.cols);
  if (!rows.empty()) Standardized::as_given(x).pack(rows, sample.data(), sample.rows());
  for (Index j = 0; !rows.empty() && j < x.cols; ++j) {
    if (x.column(j).scalar >= Scalar::int64) sample.col(j).setZero();  // Integers are exact.
  }
  return {x.rows, x.epsilons(), epsilons_by_bits(x, weights), std::move(sample)};
}

Vector RoundingEvidence::epsilons() const {
  Vector found = by_bits;
  for_each_index(sample.rows() > 0 ? found.size() : 0, 500.0 * kSampled, [&](Index j) {
    found[j] = epsilon_by_grid(sample.col(j), by_bits[j], declared[j]);
  });
  return found;
}

RoundingEvidence RoundingEvidence::select(const Indices& columns) const {
  if (rows == 0) return {};
  return {rows, declared(at(columns)), by_bits(at(columns)), sample(kAll, at(columns))};
}

void RoundingEvidence::operator+=(const RoundingEvidence& other) {
  if (rows == 0) *this = {0, other.declared, other.by_bits, Matrix(0, other.sample.cols())};
  if (other.rows == 0) return;
  rows += other.rows;
  keep_larger(declared, other.declared);
  keep_larger(by_bits, other.by_bits);
  const Index theirs = std::min(ceil_div(kSampled * other.rows, rows), other.sample.rows());
  const Index ours = std::min(kSampled - theirs, sample.rows());
  Matrix both(theirs + ours, sample.cols());
  both.topRows(theirs) = other.sample(at(evenly_spaced(theirs, other.sample.rows())), kAll);
  both.bottomRows(ours) = sample(at(evenly_spaced(ours, sample.rows())), kAll);
  sample = std::move(both);
}

bool may_be_float16(const Sketch& x) {
  return std::ranges::any_of(first_indices(x.values.cols()), [&](Index j) {
    return could_be_float16({x.values.col(j).data(), Sketch::kValues});
  });
}

RoundingEvidence RoundingEvidence::to_store(const ArrayView& x, const Weights& weights) {
  RoundingEvidence found = of(x, weights);
  if (weights.positive_rows() >= kSampled) found.judge_and_drop_sample();
  return found;
}

void RoundingEvidence::merge_stored(RoundingEvidence other, Index own_rows, Index other_rows) {
  if ((own_rows < kSampled) == (other_rows < kSampled)) {
    *this += other;
    if (own_rows + other_rows >= kSampled) judge_and_drop_sample();
    return;
  }
  // A few more rows do not overturn a judgement. They speak only for columns that showed nothing.
  if (own_rows < kSampled) std::swap(*this, other);
  if (rows == 0 || other.rows == 0) return;
  keep_larger(declared, other.declared);
  by_bits = (by_bits.array() == 0).select(other.by_bits, by_bits).eval();
}

// From here on, 0 is left for columns whose values were too short to show anything.
void RoundingEvidence::judge_and_drop_sample() {
  by_bits = epsilons().cwiseMax(by_bits.cwiseMin(kEpsilon));
  sample.resize(0, sample.cols());
}

}  // namespace lmfast
