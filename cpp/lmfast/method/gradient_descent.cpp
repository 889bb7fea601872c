// Plain gradient descent, for teaching and for comparison: a fixed rule, and no line search.
#include "lmfast/inference/estimators.hpp"
#include "lmfast/method/methods.hpp"
#include "lmfast/method/preconditioners.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {

// Passes run in working coordinates for accuracy, but the steps are those on the columns as given.
Solution solve_by_descent(const Problem& problem, const SolverOptions& options) {
  const Family& family = *problem.family;
  const Weights& weights = family.weights();
  Regressors regressors(problem);
  const InputDesign design(problem.intercept, regressors.columns());
  const Ridge ridge{regressors.ridge(), {}};
  PenalizedLoss objective(design, family, ridge, regressors.penalized());
  const Matrix lift = cholesky(family.ridge_coupling())
                          .solve_many(Matrix::Identity(family.width(), family.width()));
  const double rate = options.learning_rate ? *options.learning_rate / weights.scale() : [&] {
    // The Hessian's trace bounds its norm, so this rate always descends.
    const double trace =
        column_moments(InputDesign(problem.intercept, problem.x), weights).col(1).sum();
    return 1 / ((trace * lift(0, 0) / 4) +
                square(regressors.penalty_roots().lpNorm<Eigen::Infinity>()));
  }();
  // The preconditioner only judges whether the gradient is small.
  const Preconditioner judge =
      diagonal_preconditioner(design, family, ridge, problem.intercept, false);
  SolverSummary summary{.point = Vector::Zero(design.cols() * family.width())};
  if (options.start.size() > 0) summary.point = regressors.to_working(options.start).reshaped();
  while (true) {
    const Evaluation here = objective.evaluate(summary.point, false);
    if (!here.finite()) throw InvalidInput("gradient descent diverged; lower learning_rate");
    summary.history.push_back(here.value);
    const Vector newton = judge.solve(here.gradient);
    if (!here.unbounded &&
        step_size(newton, here.gradient.dot(newton), judge, here.curvature) <= options.tolerance)
      summary.stop = Stop::converged;
    if (summary.stop == Stop::converged ||
        count_of(summary.history) > options.max_iterations.value_or(kMaxIterations))
      break;
    // Softmax moves every class's coefficients, the first's too; this is the effect on contrasts.
    const Matrix by_contrast = regressors.gradient_as_given(objective.shaped(here.gradient)) * lift;
    summary.point += regressors.to_working(-rate * by_contrast).reshaped();
    poll_for_cancellation();
  }

  Solution found = objective.solution(std::move(summary), Solver::gradient_descent);
  found.params = regressors.to_given(found.params);
  if (found.converged && (problem.covariance.wanted() || !problem.covariance.dispersion)) {
    const Reparameterization basis(regressors, false);
    std::tie(found.covariance, found.dispersion) =
        likelihood_errors(basis, family, basis.from_given(found.params), problem.covariance);
  }
  return found;
}

}  // namespace lmfast
