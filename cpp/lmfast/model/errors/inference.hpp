// Estimates a fit's covariance. The conventions are those of R and its sandwich package.
#pragma once

#include "lmfast/model/columns/basis.hpp"
#include "lmfast/model/linear_fit.hpp"

namespace lmfast {

// Solved normal equations, in working coordinates.
struct LinearSolution {
  const Regressors& x;
  const Standardized& y;
  const Matrix& moments;  // the Gram matrix of [1, X, Y], with the ridge
  const ColumnSpace& space;
  const Matrix& coef;
  const Vector& sse;
};

// With a ridge, this is the scale matrix of the posterior, a multivariate t. Robust errors replace
// the targets' F statistics by those of a Wald test.
std::optional<Covariance> linear_covariance(const LinearSolution& solution,
                                            const CovarianceOptions& options,
                                            std::vector<ResidualStatistics>& targets);

// `params` are those of basis.design(). With a ridge, this is the Laplace approximation to the
// posterior. There is none if the Hessian is singular to rounding.
std::optional<Covariance> likelihood_covariance(const Basis& basis, const Loss& loss,
                                                const Matrix& params,
                                                const CovarianceOptions& options);

}  // namespace lmfast
