#include "lmfast/data/weights.hpp"

#include <numbers>

#include "lmfast/base/reduce.hpp"
#include "lmfast/kernel/panel.hpp"

namespace lmfast {
namespace {

struct WeightTally {
  double least = 0;
  double most = 0;
  double total = 0;
  Index positive = 0;

  void operator+=(const WeightTally& other) {
    least = std::min(least, other.least);
    most = std::max(most, other.most);
    total += other.total;
    positive += other.positive;
  }
};

WeightTally tally_weights(const ArrayView& values, double scale) {
  constexpr Index kBlock = 1024;
  return reduce(Partition(values.rows, kBlock, 8), [&](RowRange task) {
    WeightTally tally;
    Eigen::Array<double, kBlock, 1> buffer;
    for_each_block(task, kBlock, [&](RowRange rows) {
      values.read(rows, buffer.data(), scale);
      const auto w = buffer.head(rows.count);
      const double least = w.minCoeff();
      tally += {least, w.maxCoeff(), w.sum(), least > 0 ? rows.count : (w > 0).count()};
    });
    return tally;
  });
}

}  // namespace

Weights::Weights(Index rows, const ArrayView& values, std::string_view name)
    : values_(values), rows_(rows), positive_rows_(rows), total_(static_cast<double>(rows)) {
  if (uniform()) return;
  require_rows(values, name, rows);
  const WeightTally tally = tally_weights(values, 1);
  if (!std::isfinite(tally.total)) require_finite(values, name);
  for (Index i = 0; tally.least < 0; ++i) {
    if (values(i) < 0)
      throw InvalidInput(describe_value(values, name, i) + "; it cannot be negative");
  }
  positive_rows_ = tally.positive;
  scale_ = unit_scale(tally.most);
  total_ = std::isfinite(tally.total) ? tally.total * scale_ : tally_weights(values, scale_).total;
}

Weights Weights::part(Index rows, const ArrayView& values) const {
  Weights some(rows, values);
  some.total_ *= scale_ / some.scale_;
  some.scale_ = scale_;
  return some;
}

void Weights::require_positive() const {
  if (rows_ == 0) throw InvalidInput("X has no rows");
  if (positive_rows_ == 0) throw InvalidInput("sample_weight is zero for every row");
}

// Exponents are added and mantissas multiplied, which leaves one logarithm for a block.
double Weights::log_product() const {
  if (uniform()) return 0;
  constexpr Index kBlock = 512;
  const double working = reduce(Partition(rows_, kBlock, 8), [&](RowRange task) {
    using Bits = simd::Lanes<std::uint64_t>;
    double sum = 0;
    std::array<double, kBlock> weights{};
    for_each_block(task, kBlock, [&](RowRange rows) {
      read(rows, weights.data());
      const simd::Packet one = simd::broadcast(1.0);
      simd::Packet product = one;
      Bits exponents{};
      for (Index i = 0; i < rows.count; i += simd::kLanes) {
        const simd::Packet w = simd::load(&weights[i]);
        const auto bits = __builtin_bit_cast(Bits, w > 0 ? w : one);
        exponents += (bits >> 52U) - 1023;
        product *=
            __builtin_bit_cast(simd::Packet, (bits << 12U >> 12U) | __builtin_bit_cast(Bits, one));
      }
      simd::unroll<simd::kLanes>([&](int lane) {
        const auto exponent = static_cast<double>(static_cast<std::int64_t>(exponents[lane]));
        sum += std::log(product[lane]) + (exponent * std::numbers::ln2);
      });
    });
    return sum;
  });
  return working - (static_cast<double>(positive_rows_) * std::log(scale_));
}

void Weights::read(RowRange range, double* out) const {
  if (uniform()) {
    std::fill_n(out, range.count, 1.0);
  } else {
    values_.read(range, out, scale_);
  }
  std::fill(out + range.count, out + padded(range.count), 0.0);
}

void Weights::read_roots(RowRange range, double* out) const {
  read(range, out);
  if (uniform()) return;
  for (Index i = 0; i < range.count; i += simd::kLanes) {
    simd::store(out + i, simd::sqrt(simd::load(out + i)));
  }
}

}  // namespace lmfast
