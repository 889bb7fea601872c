// The mean and the covariance of each class, with divisor n, in scaled units x·scale.
#pragma once

#include <functional>

#include "lmfast/data/design.hpp"
#include "lmfast/generative/generative_fit.hpp"

namespace lmfast {

// What every generative fit starts with.
struct ClassTotals : ClassSummary {
  ClassTotals(const LabelledData& data, Scatter wanted);

  Vector priors;
};

struct ClassGaussians final : ClassTotals {
  ClassGaussians(const LabelledData& data, Scatter wanted);

  [[nodiscard]] Index cols() const { return scale.size(); }

  // Calls use(design, weights) with rows less their classes' means, for one class or, with k < 0,
  // for all. If the rows are gone, a root of their moments stands in for them.
  void with_residuals(Index k, const std::function<void(const Design&, const Weights&)>& use) const;

  // Each mean less that of class `from`, formed without cancelling; 0 where it is only rounding.
  [[nodiscard]] Matrix differences(Index from) const;

  // If the rows are gone, they all count as distinct.
  [[nodiscard]] bool more_distinct_rows_than(Index count) const;

  // The part of a fit that does not depend on the model.
  [[nodiscard]] GenerativeFit outline(Matrix dispersion) const;

  const LabelledData& data;
  Matrix offsets;    // the means, from the shifts; columns by classes, like the next three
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
