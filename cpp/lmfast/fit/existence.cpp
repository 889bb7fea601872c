#include "lmfast/fit/existence.hpp"

#include "lmfast/fit/fit.hpp"
#include "lmfast/method/separation.hpp"
#include "lmfast/problem/column_selection.hpp"

namespace lmfast {
namespace {

Matrix copy_columns(const ArrayView& x, const Indices& columns) {
  const Standardized given = Standardized::as_given(x);
  Matrix copy = materialize(ColumnSubset(false, given, columns));
  if (!copy.allFinite()) require_finite(x, "X");
  return copy;
}

// Fits these columns alone, with no restraint. Any report has their numbers in the whole problem.
Fit fit_alone(const Problem& problem, const Indices& columns, const SolverOptions& options) {
  const ArrayView& x = problem.x;
  require_room_for_gram(x, count_of(columns));
  const Problem bare{x, as_classes(problem.family), problem.intercept};
  Fit fit;
  if (is_sparse(x)) {
    fit = fit_model(ColumnSelection(bare, columns).problem(), options);
  } else {
    const auto copy =
        RowValues::of<copy_columns>(x.source(), x.rows, count_of(columns), x, columns);
    const Vector epsilons = x.epsilons()(at(columns));
    ArrayView own = copy.view();
    own.column_epsilons = epsilons.data();
    fit = fit_model({own, bare.family, bare.intercept}, options);
  }
  for (Index& j : fit.separation.columns) j = columns[j];
  return fit;
}

}  // namespace

std::optional<SeparationReport> unpenalized_separation(const Problem& problem) {
  const Penalty& penalty = problem.penalty;
  if (problem.family->edges() == Edges::none || penalty.factors.size() == 0) return std::nullopt;
  const Indices free = indices_where(
      problem.x.cols, [&](Index j) { return penalty.spares(j) && penalty.bounds(j).is_open(); });
  if (free.empty()) return std::nullopt;
  const Fit fit = fit_alone(problem, free, {});
  return fit.separated ? std::optional(fit.separation) : std::nullopt;
}

bool may_separate_within_bounds(const Problem& problem) {
  const Penalty& penalty = problem.penalty;
  return penalty.bounded() && problem.family->edges() != Edges::none &&
         (!penalty.any() || (penalty.factors.array() == 0).any());
}

// At an optimum the columns that are off their bounds have a stationary point, and so cannot be
// separated. With several scores, a bound on one side holds no contrast back.
// Each round follows one separating direction to its first bound, which takes that column out.
std::optional<SeparationReport> separation_within_bounds(const Problem& problem, Matrix& params) {
  const Penalty& penalty = problem.penalty;
  const Index first = Index{problem.intercept};
  const auto can_run_off = [&](Index j) {
    const auto [low, high] = penalty.bounds(j);
    return penalty.spares(j) &&
           (params.cols() > 1 ? std::isinf(high - low)
                              : low < params(first + j) && params(first + j) < high);
  };
  for (Indices free; !(free = indices_where(problem.x.cols, can_run_off)).empty();) {
    const Fit alone = fit_alone(problem, free, {.needs_direction = params.cols() == 1});
    if (!alone.separated) break;
    double length = kInfinity;
    Index blocked = 0;
    double end = 0;
    for (Index k = 0; params.cols() == 1 && k < count_of(free); ++k) {
      const double step = alone.direction(first + k);
      const double bound = step > 0 ? penalty.upper[free[k]] : penalty.lower[free[k]];
      const double reach = (bound - params(first + free[k])) / step;
      if (step != 0 && reach < length)
        std::tie(length, blocked, end) = std::tuple(reach, free[k], bound);
    }
    if (length == kInfinity) return alone.separation;
    if (problem.intercept) params(0) += length * alone.direction(0);
    for (Index k = 0; k < count_of(free); ++k) {
      double& value = params(first + free[k]);
      value = penalty.bounds(free[k]).nearest(value + (length * alone.direction(first + k)));
    }
    params(first + blocked) = end;
  }
  return std::nullopt;
}

}  // namespace lmfast
