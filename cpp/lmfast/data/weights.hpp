// Row weights, checked once and rescaled so that their overall size cannot matter.
#pragma once

#include "lmfast/data/array_view.hpp"

namespace lmfast {

// The power of two that brings `size` into [1, 2). Multiplying by it is exact.
inline double unit_scale(double size) {
  if (size <= 0 || !std::isfinite(size)) return 1;
  return std::ldexp(1.0, -std::max(std::ilogb(size), -1022));
}

class Weights {
 public:
  // A weight of 1 for each row if `values` is empty. Refuses negative and non-finite weights.
  Weights(Index rows, const ArrayView& values = {}, std::string_view name = "sample_weight");

  // Some of these weights, with the same scale().
  [[nodiscard]] Weights part(Index rows, const ArrayView& values) const;

  // Refuses data with nothing to fit.
  void require_positive() const;

  [[nodiscard]] bool uniform() const { return !values_.given(); }
  [[nodiscard]] const ArrayView& values() const { return values_; }
  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index positive_rows() const { return positive_rows_; }

  // Σ log w over the rows of positive weight.
  [[nodiscard]] double log_product() const;

  // What follows is in working units: the given weights times scale().
  [[nodiscard]] double scale() const { return scale_; }
  [[nodiscard]] double total() const { return total_; }
  [[nodiscard]] double mean() const { return total_ / static_cast<double>(positive_rows_); }
  double operator[](Index row) const { return uniform() ? 1 : values_(row) * scale_; }

  // Writes the weights of the rows, then zeros up to a multiple of kRowUnit.
  void read(RowRange range, double* out) const;
  void read_roots(RowRange range, double* out) const;

 private:
  ArrayView values_;
  Index rows_;
  Index positive_rows_;
  double scale_ = 1;
  double total_;
};

}  // namespace lmfast
