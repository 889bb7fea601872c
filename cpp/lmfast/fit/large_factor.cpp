#include "lmfast/fit/large_factor.hpp"

#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/panel_rows.hpp"
#include "lmfast/fit/solve.hpp"
#include "lmfast/inference/level_errors.hpp"
#include "lmfast/linalg/least_norm.hpp"

namespace lmfast {
namespace {

// Moves the effects from the end of the parameters to their place among the columns.
void spell_out_levels(Fit& fit, Index first, Index levels, bool intercept) {
  const Index cols = fit.params.rows() - levels;
  const Index indicators = levels - Index{intercept};
  Matrix params(fit.params.rows(), fit.params.cols());
  Matrix effects = fit.params.bottomRows(indicators);
  if (intercept) effects.rowwise() -= params.row(0) = fit.params.row(cols);
  params.middleRows(Index{intercept}, first) = fit.params.topRows(first);
  params.middleRows(Index{intercept} + first, indicators) = effects;
  params.bottomRows(cols - first) = fit.params.middleRows(first, cols - first);
  fit.params = std::move(params);
  for (Indices* columns : {&fit.aliased, &fit.separation.columns}) {
    for (Index& j : *columns) j += j < first ? 0 : indicators;
  }
  fit.rank += levels;
  if (!fit.covariance || !fit.covariance->levels) return;
  fit.covariance->levels->first = first;
  fit.covariance->levels->reference = intercept;
  auto [vectors, errors] = LevelErrors(*fit.covariance).null_vectors();
  const NullSpace null{std::move(vectors), std::move(errors)};
  null.shorten(fit.params, Index{intercept});
  fit.aliased = null.involved(Index{intercept});
}

// Without effects, R² and the F test count the levels among the slopes. The robust F is left to a
// Wald test, since it takes a matrix with an entry for each pair of levels.
void count_levels_as_slopes(Fit& fit, const Problem& problem) {
  if (fit.targets.empty()) return;
  const MeasuredColumns y(problem.family->y(), problem.weights(), problem.intercept, "y");
  for (Index t = 0; t < count_of(fit.sums); ++t) {
    SumsOfSquares& sums = fit.sums[t];
    sums.total = problem.weights().total() *
                 square(y.spreads[t] * (sums.scale / y.columns.coordinates.scale[t]));
    sums.rank = fit.rank;
  }
  fit.robust_f.assign(problem.covariance.robust() ? fit.sums.size() : 0, kNaN);
  fit = Report(problem, {})(std::move(fit));
}

}  // namespace

Fit fit_with_factor(const Observations& data, const Factors& factor, Index first,
                    std::string_view family, const RegressionOptions& options,
                    const SolverOptions& solver) {
  const Index levels = factor.levels();
  if (!is_sparse(data.x) || !eliminates_factor(data, levels, options, solver))
    return fit_model(pose(data, family, options), solver);
  const Index indicators = levels - Index{options.intercept};
  const Indices others =
      indices_where(data.x.cols, [&](Index j) { return j < first || j >= first + indicators; });
  const std::unique_ptr<Table> table = data.x.table->select(others);
  const Vector epsilons = data.x.epsilons()(at(others));
  std::vector<std::string> names;
  for (Index k = 0; data.x.names != nullptr && k < count_of(others); ++k)
    names.push_back(data.x.names[others[k]]);
  Observations rest = data;
  rest.x = table->view();
  rest.x.column_epsilons = epsilons.data();
  rest.x.names = names.empty() ? nullptr : names.data();

  // The covariance has the dependencies, which the least norm needs.
  RegressionOptions wanted{.covariance = options.covariance};
  if (!options.covariance.wanted()) wanted.covariance.errors = Errors::classical;
  PanelRows rows(rest, factor, family, wanted);
  if (rows.cells.levels_in_use(0) < levels) return fit_model(pose(data, family, options), solver);
  Fit fit = rows.fit(levels, levels, solver, true);
  Indices lost;
  if (fit.separated) {
    const PanelRows still(rows, fit.direction);
    lost = indices_where(
        levels, [&](Index k) { return still.count() > 0 && still.cells.cells_in(k) == 0; });
    Indices columns = separating_columns(rows, still, fit, pose(rest.x, rows.family, wanted));
    if (lost.empty() && columns.empty() && still.count() > 0) {
      SolverOptions trusting = solver;
      trusting.provisional = true;
      fit = rows.fit(levels, levels, trusting, true);
    } else {
      report_separation(fit, std::move(columns), *rows.family);
    }
  }
  spell_out_levels(fit, first, levels, options.intercept);
  if (fit.separated) {
    // The first level has no column, so if it is lost, all the others must move.
    if (fit.separation.columns.empty() &&
        (lost.empty() || (options.intercept && lost == Indices{0})))
      lost = first_indices(levels);
    for (const Index level : lost) {
      if (level >= Index{options.intercept})
        fit.separation.columns.push_back(first + level - Index{options.intercept});
    }
    std::ranges::sort(fit.separation.columns);
  }
  if (!options.covariance.wanted()) {
    fit.covariance.reset();
    fit.errors = Errors::none;
  }
  const Problem whole{data.x, rows.family, options.intercept, {}, {fit.errors}};
  count_levels_as_slopes(fit, whole);
  if (!options.intercept && fit.targets.empty())
    fit.null_loss = Report(whole, fit_null_model(whole)).null_loss();
  return fit;
}

}  // namespace lmfast
