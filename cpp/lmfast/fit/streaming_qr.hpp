// Least squares on rows that are seen once. They are kept as the triangle R of a QR factorisation,
// which has the small singular values that a Gram matrix would lose.
#pragma once

#include "lmfast/data/precision.hpp"
#include "lmfast/fit/report.hpp"

namespace lmfast {

// Its members, in this order, are what a stored accumulator holds.
struct StreamingQr {
  bool intercept = true;
  WeightTally weights;
  double log_weights = 0;
  Vector epsilons;           // of X
  Standardizer coordinates;  // of [X, Y]
  // RᵀR is the Gram matrix of [1, X, Y] per unit of weight. R is folded if there are many
  // targets, and very few rows are kept unfactored.
  Matrix r;
  // Chunks too small to judge their own rounding leave `epsilons` at 0, and add to this.
  RoundingEvidence evidence;

  // The result is empty if no row has a positive weight. Throws InvalidInput for NaN or infinity.
  static StreamingQr of(const ArrayView& x, const ArrayView& y, const ArrayView& sample_weight,
                        bool intercept);

  [[nodiscard]] bool empty() const { return weights.positive == 0; }

  // Returns the factor of the same rows with only these columns of X.
  [[nodiscard]] StreamingQr select(const Indices& columns) const;

  // The covariance may only be the classical one.
  [[nodiscard]] Fit fit(const RegressionOptions& options) const;

  void operator+=(StreamingQr other);
  static constexpr Index kMembersInFormat2 = 6;
  static auto members(auto& self) {
    return std::tie(self.intercept, self.weights, self.log_weights, self.epsilons, self.coordinates,
                    self.r, self.evidence);
  }
};

}  // namespace lmfast
