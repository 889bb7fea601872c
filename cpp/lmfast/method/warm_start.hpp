// Passes are the cost of a fit, so it pays to begin with a good point and a good preconditioner.
#pragma once

#include "lmfast/method/penalized_loss.hpp"
#include "lmfast/problem/reparameterization.hpp"

namespace lmfast {

struct WarmStart {
  Vector point;
  std::optional<Preconditioner> preconditioner;
};

// Fits a sample of the rows, if there are rows to spare. Its Hessian comes along, unless
// `preconditioner` already serves.
std::optional<WarmStart> fit_sample(const Reparameterization& basis, const Family& family,
                                    const Vector& start,
                                    const std::optional<Preconditioner>& preconditioner,
                                    double tolerance);

// Returns the ridge for a share `part` of the rows, plus a prior worth one row. `squares` are the
// columns' sums of squares over all rows. The prior restrains a level that is separated or singular
// in the sample, though never more firmly than the column's own rows could.
Ridge steadying_ridge(const Ridge& ridge, const Vector& squares, const Family& family,
                      double part = 1);

}  // namespace lmfast
