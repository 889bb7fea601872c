// Least squares with any ridge, by the normal equations and iterative refinement. Among several
// minimisers it gives the one of least norm.
#pragma once

#include "lmfast/inference/estimators.hpp"
#include "lmfast/method/methods.hpp"

namespace lmfast {

// Builds the Solution, of least norm and with its covariance. The intercepts of solved.coef must be
// those of the unshifted data.
Solution complete(const LinearSolution& solved, const CovarianceOptions& covariance);

}  // namespace lmfast
