// Passes are the cost of a fit, so it pays to begin with a good point and a good metric.
#pragma once

#include "lmfast/model/columns/basis.hpp"

namespace lmfast {

struct Guess {
  Vector point;
  std::optional<Metric> metric;
};

// Fits a sample of the rows, if there are rows to spare. Its Hessian comes along, unless `metric`
// already serves.
std::optional<Guess> fit_sample(const Basis& basis, const Loss& loss, const Vector& start,
                                const std::optional<Metric>& metric, double tolerance);

// The ridge for this part of rows whose columns have these sums of `squares`, and a prior worth one
// row. That holds a level that is separated or singular there, though never more firmly than the
// column's own rows could.
Ridge steadying_ridge(const Ridge& ridge, const Vector& squares, const Weights& weights,
                      double part = 1);

}  // namespace lmfast
