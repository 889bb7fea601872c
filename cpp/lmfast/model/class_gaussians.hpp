// The mean and the covariance of each class, with divisor n, in scaled units x·scale.
#pragma once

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

struct ClassGaussians : ClassTotals {
  ClassGaussians(const LabelledData& data, Scatter scatter);

  // The part of a fit that does not depend on the model.
  [[nodiscard]] GenerativeFit describe(Matrix spread) const;

  Vector scale;
  Matrix means;        // in the given units
  Matrix differences;  // each mean less the first, formed without cancelling
  Matrix variances;    // columns by classes; 0 where rounding explains them
  Vector pooled_variances;
  Matrix covariances;  // as `scatter` asks

  // The rounding of each column's stored values, as a deviation.
  Vector rounding;
  // The variance to give a column where it has none; 0 if it is the same in every row.
  Vector floors;
};

// A floor relative to the size of what it is a floor of. It makes a difference between classes
// worth 1e8 in log-odds, and costs the classes that tie about 1e-8 of their probability.
inline constexpr double kVarianceFloor = 1e-8;

}  // namespace lmfast
