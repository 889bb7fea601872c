#include "lmfast/data/precision.hpp"

#include <array>
#include <bit>
#include <numeric>

#include "lmfast/base/reduce.hpp"
#include "lmfast/data/table.hpp"

namespace lmfast {
namespace {

constexpr Index kRowsAtOnce = 128;

// What the values of one column have shown so far.
class Digits {
 public:
  // A `coarse` column is stored in float32, or was computed from such a column.
  explicit Digits(bool coarse) : coarse_(coarse) {}

  static bool plain(double value) { return std::abs(value) <= 0x1p24 && value == std::rint(value); }

  void see(double value) {
    constexpr std::uint64_t kLeadingBit = std::uint64_t{1} << 52U;
    if (plain(value)) return;
    const std::uint64_t bits = (std::bit_cast<std::uint64_t>(value) % kLeadingBit) + kLeadingBit;
    const std::uint64_t odd = bits >> static_cast<unsigned>(std::countr_zero(bits));
    const auto length = std::bit_width(odd);
    // Halves and quarters, as in Julian dates, fill float32's bits once they are in the millions.
    const bool everyday = !coarse_ && std::abs(value) < 0x1p26 && 4 * value == std::rint(4 * value);
    if (length > 24) {
      wide_ = true;
    } else if (everyday) {
      return;
    } else if (length < 20) {
      ++short_;
    } else if (std::abs(value) < 0x1p24) {
      ++full_;
    } else {
      ++large_;
      shared_factor_ = std::gcd(shared_factor_, odd);
    }
  }

  // Some neighbouring values, of which those of weight 0 do not count.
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

  // A coarse column counts as exact only if every value is. For any other, a few dozen will do.
  [[nodiscard]] bool settled() const { return inexact() || (!coarse_ && nonzero_ >= 32); }

  [[nodiscard]] bool inexact() const {
    if (wide_ || (coarse_ && full_ + large_ > 0)) return true;
    // Midnights in seconds and round sums of money fit float32 too, but they share an odd factor.
    // Fewer than four large values could fit by chance.
    const Index rounded = full_ + (large_ >= 4 && shared_factor_ == 1 ? large_ : 0);
    // Rounding leaves 31 values in 32 full, so a quarter is proof enough.
    return 3 * rounded > short_;
  }

  [[nodiscard]] double epsilon() const {
    if (!inexact()) return 0;
    return wide_ && !coarse_ ? kEpsilon : kFloatEpsilon;
  }

 private:
  bool coarse_;
  bool wide_ = false;  // a value has more bits than float32 holds
  Index short_ = 0;    // values that leave several of its bits unused, which rounding seldom does
  Index full_ = 0;     // those that use nearly all
  Index large_ = 0;    // the same, but so large that every float32 is whole
  Index nonzero_ = 0;
  std::uint64_t shared_factor_ = 0;
};

Vector epsilons_in(const ArrayView& x, const Weights& weights, RowRange task) {
  const Vector declared = x.epsilons();
  std::vector<Digits> digits;
  std::vector<std::pair<Index, ArrayView>> open;
  for (Index j = 0; j < x.cols; ++j) {
    digits.emplace_back(declared[j] > kEpsilon);
    const ArrayView column = x.column(j);
    if (column.given() && column.scalar <= Scalar::float32) open.emplace_back(j, column);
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

}  // namespace

Vector epsilons_by_value(const ArrayView& x, const Weights& weights) {
  if (Source* source = x.source())
    return source->run<epsilons_by_value, keep_larger<Vector>>(x, weights);
  Vector first = epsilons_in(x, weights, {0, std::min(x.rows, kRowsAtOnce)});
  if (x.rows <= kRowsAtOnce || (first.array() > 0).all()) return first;
  const auto cols = static_cast<double>(x.cols);
  const Partition tasks(x.rows, kRowsAtOnce, is_sparse(x) ? x.table->entries_per_row() : cols,
                        8 * kRowsAtOnce * cols);
  return reduce(
      tasks, [&](RowRange task) { return epsilons_in(x, weights, task); }, keep_larger<Vector>);
}

}  // namespace lmfast
