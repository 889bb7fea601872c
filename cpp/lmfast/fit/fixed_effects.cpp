#include "lmfast/fit/fixed_effects.hpp"

#include "lmfast/effects/connections.hpp"
#include "lmfast/fit/panel_rows.hpp"

namespace lmfast {
namespace {

void check_options(const RegressionOptions& options, const SolverOptions& solver) {
  const Errors errors = options.covariance.errors;
  if (errors == Errors::hc2 || errors == Errors::hc3) {
    throw InvalidInput(
        "HC2 and HC3 need each row's leverage, which absorbed effects do not give; use 'HC1'");
  }
  if (options.firth) throw InvalidInput("firth=True cannot be combined with absorbed effects");
  if (solver.solver > Solver::newton || solver.learning_rate)
    throw InvalidInput("absorbed effects are fitted by Newton's method, so solver must be 'auto'");
}

// An effect that is nested in the clusters costs their sums no degree of freedom.
Index rank_across_clusters(Connections& connections, Index rank, const Factors& factors,
                           const ArrayView& cluster, const Weights& weights) {
  if (!cluster.given()) return rank;
  const std::vector<bool> is_nested = nested_in_clusters(factors, cluster, weights);
  const Indices nested = indices_where(factors.count(), [&](Index f) { return is_nested[f]; });
  return nested.empty() ? rank : rank - connections.rank(nested) + 1;
}

}  // namespace

FixedEffectsFit fit_fixed_effects(const Observations& data, const Factors& factors,
                                  std::string_view family, const RegressionOptions& options,
                                  const SolverOptions& solver) {
  check_options(options, solver);
  RegressionOptions wanted = options;
  const ArrayView& cluster = options.covariance.cluster;
  if (cluster.given() && options.covariance.errors == Errors::automatic)
    wanted.covariance.errors = Errors::hc1;
  auto rows = std::make_unique<PanelRows>(data, factors, family, wanted);
  const Index given = rows->count();
  for (SolverOptions how = solver;;) {
    if (rows->count() > 0) rows->remove_perfect_levels();
    if (rows->count() == 0) {
      throw InvalidInput(
          "no row remains: each is alone in one of its levels, or in a level whose y the effect "
          "fits perfectly");
    }
    Connections connections(rows->cells);
    const Index rank = connections.rank();
    const Index across =
        rank_across_clusters(connections, rank, factors, cluster, rows->family->weights());
    Fit fit = rows->fit(rank, across, how, false);
    if (fit.separated) {
      // Rows that the effects alone fit perfectly go first, since they can make a column look
      // guilty.
      const Matrix direction = rows->separation_by_effects();
      auto rest = direction.size() > 0 ? std::make_unique<PanelRows>(*rows, direction) : nullptr;
      if (rest && (rest->count() == 0 || Connections(rest->cells).rank() < rank)) {
        rows = std::move(rest);
        continue;
      }
      Indices columns = separating_columns(*rows, PanelRows(*rows, fit.direction), fit,
                                           pose(data.x, rows->family, wanted));
      how.provisional = columns.empty();  // Then the rows that moved are only far out.
      if (how.provisional) continue;
      report_separation(fit, std::move(columns), *rows->family);
    }

    Matrix effects = fit.params.bottomRows(factors.levels()).transpose();
    fit.params = Matrix(fit.params.topRows(data.x.cols));
    connections.normalize(effects);
    for (Index level = 0; level < factors.levels(); ++level) {
      if (rows->cells.cells_in(level) == 0) effects.col(level).setConstant(kNaN);
    }
    return {std::move(fit), std::move(effects), connections.marks(), rank, given - rows->count()};
  }
}

}  // namespace lmfast
