#include "lmfast/model/paths/likelihood_path.hpp"

#include <atomic>

#include "lmfast/loss/derivatives.hpp"
#include "lmfast/model/columns/row_space.hpp"
#include "lmfast/model/paths/lasso.hpp"

namespace lmfast {
namespace {

// Each fit starts from the one before.
std::vector<LikelihoodFit> ridge_fits(const ArrayView& x, const Loss& loss, const NullModel& null,
                                      LikelihoodOptions options, const PenaltyGrid& grid) {
  std::unique_ptr<RowSpace> space;
  if (is_wide(x, options) && !is_huge(x)) {
    space = std::make_unique<RowSpace>(x, loss.weights(), options);
    options.ridge_units = space->reduced(options).ridge_units;
    options.factors.resize(0);
  }
  std::vector<LikelihoodFit> fits;
  for (const Penalty strength : grid.penalties()) {
    options.l2 = strength.l2;
    fits.push_back(maximize_likelihood(space ? space->coordinates() : x, loss, null, options));
    options.start = fits.back().params;
    grid.tick();
  }
  if (space) space->expand_all(fits);
  return fits;
}

// The given start, unless the null model is better: far from the data, curvature has vanished.
Matrix lasso_start(const Standardized& x, const Loss& loss, const NullModel& null,
                   const LikelihoodOptions& options, const ElasticNet& first) {
  Matrix contrasts = Matrix::Zero(Index{options.intercept} + x.values.cols, loss.width());
  if (options.intercept) contrasts.row(0) = null.intercepts;
  if (options.start.size() > 0) {
    Matrix given = x.coordinates.to_working(options.start);
    for (Index j = 0; j < given.rows(); ++j) given.row(j) *= std::isfinite(first.l1[j]) ? 1 : 0;
    const double value = derivatives(InputDesign(options.intercept, x), loss, given).totals.loss;
    if (value <= 2 * null.loss) contrasts = std::move(given);
  }
  Matrix start = Matrix::Zero(contrasts.rows(), loss.penalized_scores());
  start.rightCols(loss.width()) = contrasts;
  return start;
}

LikelihoodFit report_lasso(LassoSolution solution, const Standardizer& coordinates,
                           const Loss& loss) {
  const Matrix given = coordinates.to_given(std::move(solution.params));
  LikelihoodFit fit{.params = given.rightCols(loss.width()),
                    .history = std::move(solution.history),
                    .loss = solution.loss / loss.weights().scale(),
                    .converged = solution.converged,
                    .solver = Solver::coordinate_descent,
                    .rank = solution.rank,
                    .aliased = std::move(solution.aliased)};
  for (double& value : fit.history) value /= loss.weights().scale();
  if (given.cols() > loss.width()) {
    fit.first_class = given.col(0);
    fit.params.colwise() -= fit.first_class;
  }
  return fit;
}

}  // namespace

std::vector<LikelihoodFit> fit_penalties(const ArrayView& x, const Loss& loss,
                                         const NullModel& null, LikelihoodOptions options,
                                         PenaltyGrid& grid) {
  const MeasuredColumns columns(x, loss.weights(), options.intercept);
  const WorkingPenalty penalty(columns, options, loss.weights().scale());
  if (grid.ridge()) {
    const double rarest = loss.class_weights().minCoeff();
    // Far below this, a ridge would hold separated classes only in name. The column in the
    // smallest units must still be set free.
    const auto [least, greatest] = penalty.ridge_range(rarest);
    const double last = std::clamp(1e-14 * greatest, least, 100 * least);
    if (!grid.chosen()) grid.choose_for_ridge({last, greatest});
    options.ridge_units = with_ridge_units(options, columns).ridge_units;
    return ridge_fits(x, loss, null, options, grid);
  }
  Lasso lasso(columns.columns, options.intercept, loss, penalty,
              lasso_start(columns.columns, loss, null, options, penalty({1, 0})),
              {options.tolerance, 1, options.max_iterations.value_or(kMostIterations)});
  if (!grid.chosen()) grid.choose_for_lasso(lasso.zeroing_l1(), x, loss.weights());
  std::vector<LikelihoodFit> fits;
  for (const Penalty strength : grid.penalties()) {
    fits.push_back(report_lasso(lasso.solve(strength), columns.columns.coordinates, loss));
    grid.tick();
  }
  return fits;
}

Path<LikelihoodFit> likelihood_path(const ArrayView& x, const Loss& loss,
                                    const LikelihoodOptions& options, PenaltyGrid& grid,
                                    const Splits& splits) {
  const Weights& weights = loss.weights();
  const Vector part_weights = splits.part_weights(weights);
  const NullModel null = null_model(loss, options.intercept);
  if (const std::optional<Blame> blame = unpenalized_separation(x, loss, null, options))
    return {{{.separated = true, .blame = *blame}}, {}, {}};
  Path<LikelihoodFit> path(fit_penalties(x, loss, null, options, grid), splits, part_weights);
  for (LikelihoodFit& fit : path.fits) describe_likelihood(fit, loss, null);

  std::atomic<bool> converged = true;
  for_each_split(splits, x.rows * x.cols, [&](Index split) {
    const DerivedWeights training = splits.weights_of(splits.training, split, weights);
    const DerivedWeights held_out = splits.weights_of(splits.held_out, split, weights);
    const std::unique_ptr<Loss> seen = loss.reweighted(*training);
    PenaltyGrid same = grid.times(splits.penalty_scale(split, part_weights));
    const NullModel start = null_model(*seen, options.intercept);
    if (unpenalized_separation(x, *seen, start, options))
      throw InvalidInput("the columns with a penalty_factor of 0 separate the classes");
    const auto fits = fit_penalties(x, *seen, start, options, same);
    if (!std::ranges::all_of(fits, &LikelihoodFit::converged)) converged = false;
    const Standardized columns = Standardized::as_given(x);
    path.held_out_losses.col(split) = losses_at(InputDesign(options.intercept, columns),
                                                *loss.reweighted(*held_out), side_by_side(fits)) /
                                      held_out->total();
  });
  path.splits_converged = converged;
  return path;
}

}  // namespace lmfast
