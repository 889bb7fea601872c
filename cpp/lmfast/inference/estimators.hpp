// Estimates a fit's covariance. The conventions are those of R and its sandwich package.
#pragma once

#include "lmfast/inference/covariance.hpp"
#include "lmfast/problem/reparameterization.hpp"

namespace lmfast {

// The normal equations and their solution, in working coordinates.
struct LinearSolution {
  const Regressors& x;
  const Standardized& y;
  const Matrix& moments;  // the Gram matrix of [1, X, Y], with the ridge; it may be folded
  const RankRevealingFactor& space;
  const Matrix& coef;
  const Vector& sse;
};

// With a ridge, this is the scale matrix of the posterior, a multivariate t. Robust errors also
// fill in `robust_f`, with each target's Wald test of all the slopes.
std::optional<Covariance> linear_covariance(const LinearSolution& solution,
                                            const CovarianceOptions& options,
                                            std::vector<std::optional<double>>& robust_f);

// Returns any covariance that is wanted, and Pearson's dispersion or else NaN. `params` are those
// of basis.design(). With a ridge, the covariance is the Laplace approximation to the posterior.
// There is none if the Hessian is singular to rounding.
std::pair<std::optional<Covariance>, double> likelihood_errors(const Reparameterization& basis,
                                                               const Family& family,
                                                               const Matrix& params,
                                                               const CovarianceOptions& options);

}  // namespace lmfast
