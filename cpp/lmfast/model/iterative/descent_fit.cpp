#include "lmfast/model/iterative/descent_fit.hpp"

#include "lmfast/model/columns/row_space.hpp"
#include "lmfast/model/errors/inference.hpp"
#include "lmfast/model/iterative/class_metric.hpp"
#include "lmfast/model/iterative/tall_fit.hpp"
#include "lmfast/model/least_squares.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/solver/gradient_descent.hpp"

namespace lmfast {

// The passes run in working coordinates, for accuracy; the steps are those of the given ones.
LikelihoodFit fit_by_descent(const ArrayView& x, const Loss& loss,
                             const LikelihoodOptions& options) {
  const Weights& weights = loss.weights();
  require_room_for_gram(x, std::min(x.rows, x.cols));
  const LeastSquaresFit columns = solve_least_squares(
      x, loss.labels(), weights,
      {.intercept = options.intercept, .l2 = options.l2, .ridge_units = options.ridge_units});

  Regressors regressors(x, weights, options);
  const InputDesign design(options.intercept, regressors.columns());
  const Ridge ridge{regressors.ridge(), {}};
  PenalizedLoss objective(design, loss, ridge, regressors.penalized());
  const Matrix lift =
      cholesky(loss.ridge_coupling()).solve_many(Matrix::Identity(loss.width(), loss.width()));
  const double rate = options.learning_rate ? *options.learning_rate / weights.scale() : [&] {
    // The Hessian's trace bounds its norm, so this rate always descends.
    const Standardized given = Standardized::as_given(x);
    const double trace =
        column_moments(InputDesign(options.intercept, given), weights).col(1).sum();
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
              diagonal_metric(design, loss, ridge, options.intercept, false), options.tolerance,
              options.max_iterations.value_or(kMostIterations));
  if (summary.stop == Stop::not_finite)
    throw InvalidInput("gradient descent diverged; lower learning_rate");

  Matrix params = regressors.to_given(objective.shaped(summary.point));
  LikelihoodFit fit = report_solver(std::move(summary), objective, weights);
  fit.params = std::move(params);
  fit.solver = Solver::gradient_descent;
  fit.rank = columns.rank;
  fit.aliased = columns.aliased;
  if (fit.converged && (is_wide(x) ? options.covariance.insisted() : options.covariance.wanted())) {
    const Basis basis(regressors, false);
    fit.covariance =
        likelihood_covariance(basis, loss, basis.from_given(fit.params), options.covariance);
  }
  return fit;
}

}  // namespace lmfast
