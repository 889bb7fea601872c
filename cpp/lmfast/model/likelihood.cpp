#include "lmfast/model/likelihood.hpp"

#include "lmfast/model/columns/row_space.hpp"
#include "lmfast/model/iterative/descent_fit.hpp"
#include "lmfast/model/iterative/matrix_free.hpp"
#include "lmfast/model/iterative/tall_fit.hpp"
#include "lmfast/model/least_squares.hpp"
#include "lmfast/model/paths/likelihood_path.hpp"
#include "lmfast/pass/scores.hpp"

namespace lmfast {
namespace {

LikelihoodFit fit_rows(const ArrayView& x, const Loss& loss, const NullModel& null,
                       const LikelihoodOptions& wanted) {
  LikelihoodOptions options = wanted;
  const RowSpace space(x, loss.weights(), options);
  options.ridge_units = space.reduced(options).ridge_units;
  if (options.start.size() > 0) {
    const Standardized given = Standardized::as_given(x);
    const Matrix start_scores = scores(InputDesign(options.intercept, given), options.start);
    options.start = fit_least_squares(space.coordinates(), ArrayView::of(start_scores),
                                      loss.weights().values(), {options.intercept})
                        .params;
  }
  options.needs_direction = true;
  options.covariance = {};
  LikelihoodFit fit = fit_columns(space.coordinates(), loss, null, options);
  if (fit.converged && wanted.covariance.insisted()) return fit_columns(x, loss, null, wanted);
  fit.params = space.expand(fit.params);
  if (fit.direction.size() > 0) fit.direction = space.expand(fit.direction);
  space.describe_rank(options.l2 > 0, fit.rank, fit.aliased);
  return fit;
}

std::optional<LikelihoodFit> fit_huge(const ArrayView& x, const Loss& loss, const NullModel& null,
                                      const LikelihoodOptions& options) {
  const Regressors regressors(x, loss.weights(), options);
  Matrix start = Matrix::Zero(regressors.size(), loss.width());
  if (options.intercept) start.row(0) = null.intercepts;
  if (options.start.size() > 0) start = regressors.to_working(options.start);
  auto solved = fit_matrix_free(regressors, loss, start, options.tolerance, options.max_iterations);
  if (!solved) return std::nullopt;
  MatrixFreeFit& found = *solved;
  for (double& value : found.history) value /= loss.weights().scale();
  return LikelihoodFit{.params = regressors.to_given(std::move(found.params)),
                       .history = std::move(found.history),
                       .loss = found.loss / loss.weights().scale(),
                       .converged = found.converged,
                       .solver = Solver::lbfgs,
                       .rank = regressors.size()};
}

Matrix copy_columns(const ArrayView& x, const Indices& columns) {
  const Standardized given = Standardized::as_given(x);
  Matrix copy = materialize(ColumnSubset(false, given, columns));
  if (!copy.allFinite()) require_finite(x, "X");
  return copy;
}

}  // namespace

NullModel null_model(const Loss& loss, bool intercept) {
  const Eigen::ArrayXd totals = loss.class_weights();
  if (totals.minCoeff() == 0) {
    throw InvalidInput(
        loss.classes() == 2
            ? "y has only one class among the rows of positive weight; two are needed"
            : "a class of y has no rows of positive weight");
  }
  if (!intercept)
    return {Eigen::RowVectorXd::Zero(loss.width()), totals.sum() * std::log(loss.classes())};
  double entropy = 0;
  for (Index k = 0; k < totals.size(); ++k) {
    const double others = totals.head(k).sum() + totals.tail(loss.width() - k).sum();
    entropy += totals[k] * std::log1p(others / totals[k]);
  }
  return {(totals.tail(loss.width()) / totals[0]).log().transpose(), entropy};
}

std::optional<Blame> unpenalized_separation(const ArrayView& x, const Loss& loss,
                                            const NullModel& null,
                                            const LikelihoodOptions& options) {
  Indices free = first_indices(options.factors.size());
  std::erase_if(free, [&](Index j) { return options.factors[j] > 0; });
  if (free.empty()) return std::nullopt;
  require_room_for_gram(x, count_of(free));
  const auto copy = RowValues::of<copy_columns>(x.source(), x.rows, count_of(free), x, free);
  const Vector epsilons = x.epsilons()(at(free));
  ArrayView columns = copy.view();
  columns.column_epsilons = epsilons.data();
  LikelihoodFit fit = fit_classifier(columns, loss, null, {{options.intercept}});
  if (!fit.separated) return std::nullopt;
  for (Index& j : fit.blame.columns) j = free[j];
  return fit.blame;
}

void describe_likelihood(LikelihoodFit& fit, const Loss& loss, const NullModel& null) {
  fit.log_likelihood = -fit.loss;
  fit.null_loss = null.loss / loss.weights().scale();
  fit.n_obs = loss.weights().positive_rows();
}

LikelihoodFit fit_classifier(const ArrayView& x, const Loss& loss, const NullModel& null,
                             LikelihoodOptions options) {
  const bool descending = options.solver == Solver::gradient_descent;
  const std::optional<Blame> blame =
      descending ? std::nullopt : unpenalized_separation(x, loss, null, options);
  if (blame) options.max_iterations = std::min(options.max_iterations.value_or(30), 30);
  if (options.l1 == 0)
    options.ridge_units = with_ridge_units(options, x, loss.weights()).ridge_units;
  PenaltyGrid one(Penalty{options.l1, options.l2});
  LikelihoodFit fit = options.l1 > 0 ? std::move(fit_penalties(x, loss, null, options, one)[0])
                                     : maximize_likelihood(x, loss, null, options);
  describe_likelihood(fit, loss, null);
  if (blame) {
    fit.separated = true;
    fit.converged = false;
    fit.covariance.reset();
    fit.blame = *blame;
  } else if (fit.separated) {
    fit.blame = ClassRanges(x, loss, options.intercept).blame(fit.direction);
  }
  return fit;
}

LikelihoodFit maximize_likelihood(const ArrayView& x, const Loss& loss, const NullModel& null,
                                  const LikelihoodOptions& options) {
  if (options.solver == Solver::gradient_descent) return fit_by_descent(x, loss, options);
  if (is_matrix_free(x, options)) {
    if (auto fit = fit_huge(x, loss, null, options)) return std::move(*fit);
  }
  return is_wide(x, options) ? fit_rows(x, loss, null, options)
                             : fit_columns(x, loss, null, options);
}

}  // namespace lmfast
