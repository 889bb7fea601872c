#include "lmfast/method/gradient_descent.hpp"

#include "lmfast/inference/estimators.hpp"
#include "lmfast/method/preconditioners.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/solver/gradient_descent.hpp"

namespace lmfast {

// The passes run in working coordinates, for accuracy; the steps are those of the given ones.
Solution solve_by_descent(const Problem& problem, const SolverOptions& options) {
  const Family& loss = *problem.family;
  const Weights& weights = loss.weights();
  Regressors regressors(problem);
  const InputDesign design(problem.intercept, regressors.columns());
  const Ridge ridge{regressors.ridge(), {}};
  PenalizedLoss objective(design, loss, ridge, regressors.penalized());
  const Matrix lift =
      cholesky(loss.ridge_coupling()).solve_many(Matrix::Identity(loss.width(), loss.width()));
  const double rate = options.learning_rate ? *options.learning_rate / weights.scale() : [&] {
    // The Hessian's trace bounds its norm, so this rate always descends.
    const Standardized given = Standardized::as_given(problem.x);
    const double trace =
        column_moments(InputDesign(problem.intercept, given), weights).col(1).sum();
    return 1 / ((trace * lift(0, 0) / 4) +
                square(regressors.penalty_roots().lpNorm<Eigen::Infinity>()));
  }();
  const auto step_for = [&](const Vector& gradient) -> Vector {
    // Softmax moves every class's coefficients, the first's too; this is the effect on contrasts.
    const Matrix by_contrast = regressors.gradient_as_given(objective.shaped(gradient)) * lift;
    return regressors.to_working(-rate * by_contrast).reshaped();
  };
  const Matrix start =
      options.start.size() > 0 ? options.start : Matrix::Zero(design.cols(), loss.width());
  SolverSummary summary =
      descend(objective, regressors.to_working(start).reshaped(), step_for,
              diagonal_preconditioner(design, loss, ridge, problem.intercept, false),
              options.tolerance, options.max_iterations.value_or(kMaxIterations));
  if (summary.stop == Stop::not_finite)
    throw InvalidInput("gradient descent diverged; lower learning_rate");

  Solution found = objective.solution(std::move(summary), Solver::gradient_descent);
  found.params = regressors.to_given(std::move(found.params));
  if (found.converged && problem.covariance.wanted()) {
    const Reparameterization basis(regressors, false);
    found.covariance =
        likelihood_covariance(basis, loss, basis.from_given(found.params), problem.covariance);
  }
  return found;
}

}  // namespace lmfast
