// Row weights, checked once and rescaled so that their overall size cannot matter.
#pragma once

#include <bit>

#include "lmfast/remote/source.hpp"

namespace lmfast {

// The power of two that brings `size` into [1, 2). Multiplying by it is exact.
inline double unit_scale(double size) {
  if (size <= 0 || !std::isfinite(size)) return 1;
  const std::uint64_t exponent =
      std::max<std::uint64_t>(std::bit_cast<std::uint64_t>(size) >> 52U, 1);
  return exponent == 2046 ? 0x1p-1023 : std::bit_cast<double>((2046 - exponent) << 52U);
}

struct WeightTally {
  double most = 0;
  double total = 0;
  Index positive = 0;

  void operator+=(const WeightTally& other) {
    most = std::max(most, other.most);
    total += other.total;
    positive += other.positive;
  }
  static auto members(auto& self) { return std::tie(self.most, self.total, self.positive); }
};

// Tallies the weights times `scale`. Refuses negative and non-finite ones.
WeightTally tally_weights(const ArrayView& values, std::string_view name, double scale);

// Σ log w over the rows of positive weight.
double sum_log_weights(const ArrayView& values, double scale);

class Weights final : public Portable {
 public:
  // Gives each row the weight 1 if `values` is empty. Refuses negative and non-finite weights.
  Weights(Index rows, const ArrayView& values = {}, std::string_view name = "sample_weight");

  // Keeps only the totals, for rows that are no longer held; each row reads as weight 1.
  Weights(const WeightTally& tally, double log_product);

  // Makes weights from other values, such as a subset of these, with the same scale().
  [[nodiscard]] Weights part(Index rows, const ArrayView& values) const;

  void serialize(Writer& out) const override;

  void require_positive() const;

  [[nodiscard]] bool uniform() const { return !values_.given(); }
  [[nodiscard]] const ArrayView& values() const { return values_; }
  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index positive_rows() const { return positive_rows_; }

  // These two are in the units of the weights as given.
  [[nodiscard]] WeightTally tally() const { return {most_, total_ / scale_, positive_rows_}; }
  [[nodiscard]] double log_product() const {
    return uniform() ? log_product_ : sum_log_weights(values_, scale_);
  }

  // What follows is in working units: the given weights times scale().
  [[nodiscard]] double scale() const { return scale_; }
  [[nodiscard]] double total() const { return total_; }
  [[nodiscard]] double mean() const { return total_ / static_cast<double>(positive_rows_); }
  double operator[](Index row) const { return uniform() ? 1 : values_(row) * scale_; }

  // Writes the weights of the rows, then zeros up to a multiple of kRowUnit.
  void read(RowRange range, double* out) const;
  void read_roots(RowRange range, double* out) const;

 private:
  static Weights on_chunk(const Chunk& chunk, const ArrayView& values, double scale);
  [[nodiscard]] Weights rescaled(double scale) const;

  ArrayView values_;
  Index rows_;
  Index positive_rows_;
  double scale_ = 1;
  double total_;
  double most_ = 1;
  double log_product_ = 0;  // if there are no values
};

// Weights that are worked out from the data, in the units of `whole`.
class DerivedWeights {
 public:
  DerivedWeights(const Weights& whole, RowValues values)
      : values_(std::move(values)), weights_(whole.part(values_.view().rows, values_.view())) {}

  [[nodiscard]] const Weights& operator*() const { return weights_; }
  [[nodiscard]] const Weights* operator->() const { return &weights_; }

 private:
  RowValues values_;
  Weights weights_;
};

// Σ w·value, in working weights.
double weighted_sum(const ArrayView& values, const Weights& weights);

}  // namespace lmfast
