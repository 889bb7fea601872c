// The mean and the covariance of each class, with divisor n, in scaled units x·scale.
#pragma once

#include "lmfast/data/design.hpp"
#include "lmfast/model/generative.hpp"
#include "lmfast/pass/class_moments.hpp"

namespace lmfast {

// The checks and the class totals that every generative fit starts with.
struct ClassTotals {
  explicit ClassTotals(const LabelledData& data);

  Weights weights;
  Vector totals;
  Vector priors;
};

// As a design, it is each row less its class's mean.
struct ClassGaussians final : ClassTotals, Design {
  ClassGaussians(const LabelledData& data, Scatter scatter);

  void pack(RowRange range, MatrixRef out) const override;

  // Each mean less that of class `from`, formed without cancelling; 0 where it is only rounding.
  [[nodiscard]] Matrix differences(Index from) const;

  // The part of a fit that does not depend on the model.
  [[nodiscard]] GenerativeFit describe(Matrix spread) const;

  const LabelledData& data;
  Vector scale;
  Matrix shifts;     // in the given units; columns by classes, like the next four
  Matrix offsets;    // the means, from the shifts
  Matrix means;      // in the given units
  Matrix rounding;   // of the stored values, as a deviation
  Matrix variances;  // 0 where rounding explains them
  Vector pooled_variances;
  Matrix covariances;  // as `scatter` asks

  // The variance to give a column where it has none; 0 if it is the same in every row.
  Vector floors;
};

// A floor over the variance that it stands in for. It makes a difference between classes worth
// about 1e8 in log-odds.
inline constexpr double kVarianceFloor = 1e-8;

}  // namespace lmfast
