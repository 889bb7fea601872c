#include "lmfast/data/weights.hpp"

#include <numbers>

#include "lmfast/base/reduce.hpp"
#include "lmfast/data/row_sums.hpp"
#include "lmfast/kernel/panel.hpp"

namespace lmfast {

WeightTally tally_weights(const ArrayView& values, std::string_view name, double scale) {
  if (Source* source = values.source()) return source->run<tally_weights>(values, name, scale);
  constexpr Index kBlock = 1024;
  WeightTally total = reduce(Partition(values.rows, kBlock, 8), [&](RowRange task) {
    WeightTally tally;
    Eigen::Array<double, kBlock, 1> buffer;
    for_each_block(task, kBlock, [&](RowRange rows) {
      values.read(rows, buffer.data(), scale);
      const auto w = buffer.head(rows.count);
      const double least = w.minCoeff();
      tally += {w.maxCoeff(), least < 0 ? kNaN : w.sum(), least > 0 ? rows.count : (w > 0).count()};
    });
    return tally;
  });
  if (std::isfinite(total.total)) return total;
  require_finite(values, name);
  for (Index i = 0; i < values.rows; ++i) {
    if (values(i) < 0) refuse_value(values, name, i, 0, "it cannot be negative");
  }
  return total;
}

Weights::Weights(Index rows, const ArrayView& values, std::string_view name)
    : values_(values), rows_(rows), positive_rows_(rows), total_(static_cast<double>(rows)) {
  if (uniform()) return;
  require_rows(values, name, rows);
  const WeightTally tally = tally_weights(values, name, 1);
  positive_rows_ = tally.positive;
  most_ = tally.most;
  scale_ = unit_scale(tally.most);
  total_ =
      std::isfinite(tally.total) ? tally.total * scale_ : tally_weights(values, name, scale_).total;
}

Weights::Weights(const WeightTally& tally, double log_product)
    : rows_(tally.positive),
      positive_rows_(tally.positive),
      scale_(unit_scale(tally.most)),
      total_(tally.total * scale_),
      most_(tally.most),
      log_product_(log_product) {}

Weights Weights::rescaled(double scale) const {
  Weights same = *this;
  same.total_ *= scale / scale_;
  same.scale_ = scale;
  return same;
}

Weights Weights::part(Index rows, const ArrayView& values) const {
  return Weights(rows, values).rescaled(scale_);
}

Weights Weights::on_chunk(const Chunk& chunk, const ArrayView& values, double scale) {
  return Weights(values.given() ? values.rows : chunk[0].rows, values).rescaled(scale);
}

void Weights::serialize(Writer& out) const { out.call<on_chunk>(Chunk{}, values_, scale_); }

void Weights::require_positive() const {
  if (rows_ == 0) throw InvalidInput("X has no rows");
  if (positive_rows_ == 0) throw InvalidInput("sample_weight is zero for every row");
}

// Exponents are added and mantissas multiplied, which leaves one logarithm for a block.
double sum_log_weights(const ArrayView& values, double scale) {
  if (Source* source = values.source()) return source->run<sum_log_weights>(values, scale);
  constexpr Index kBlock = 512;
  return reduce(Partition(values.rows, kBlock, 8), [&](RowRange task) {
    using Bits = simd::Lanes<std::uint64_t>;
    double sum = 0;
    std::array<double, kBlock> weights{};
    for_each_block(task, kBlock, [&](RowRange rows) {
      values.read(rows, weights.data(), scale);
      std::fill(weights.begin() + rows.count, weights.end(), 0.0);
      const auto lift = static_cast<std::uint64_t>(Index{1023} + std::ilogb(scale));
      const simd::Packet one = simd::broadcast(1.0);
      simd::Packet product = one;
      Bits exponents{};
      for (Index i = 0; i < rows.count; i += simd::kLanes) {
        const simd::Packet w = simd::load(&weights[i]);
        const auto bits = __builtin_bit_cast(Bits, w > 0 ? w : one);
        exponents += w > 0 ? (bits >> 52U) - lift : Bits{};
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

double weighted_sum(const ArrayView& values, const Weights& weights) {
  if (Source* source = values.source()) return source->run<weighted_sum>(values, weights);
  return sum_over_rows(weights, 8, std::array{values},
                       [](simd::Packet value) { return std::array{value}; })[0];
}

}  // namespace lmfast
