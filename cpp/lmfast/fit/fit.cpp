#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/absorbed.hpp"
#include "lmfast/fit/existence.hpp"
#include "lmfast/fit/theta.hpp"
#include "lmfast/method/separation.hpp"
#include "lmfast/problem/column_selection.hpp"

namespace lmfast {
namespace {

bool takes_one_target(Method method) {
  return method == Method::gram_path || method == Method::proximal_newton ||
         method == Method::matrix_free;
}

// With l1 each target has its own support, so `rank` and `aliased` are the most that any needs.
Solution solve_each_target(const Problem& problem, const NullModel& null,
                           const SolverOptions& options, const Plan& chosen) {
  const ArrayView& y = problem.family->y();
  const auto gram = chosen.methods[0] == Method::gram_path
                        ? std::make_unique<GramPath>(problem, Splits{})
                        : nullptr;
  if (!gram) require_finite(y, "y");
  if (auto all = gram ? gram->solve_all_targets() : std::nullopt) return std::move(*all);
  Solutions each(y.cols);
  const auto solve_target = [&](Index t) {
    PenaltyGrid once;
    const Problem own = problem.with(problem.family->on({y.column(t), problem.weights()}));
    const auto own_gram = gram ? std::make_unique<GramPath>(*gram, own, t) : nullptr;
    each[t] = std::move(solve(own, null, options, once, chosen, {own_gram.get()})[0]);
  };
  const bool together = gram ? y.remote == nullptr : chosen.splits_in_parallel;
  if (together) parallel_for(y.cols, solve_target);
  for (Index t = 0; !together && t < y.cols; ++t) solve_target(t);

  Solution all{.params = side_by_side(each)};
  for (Solution& found : each) {
    all.solver = found.solver;
    all.sums.push_back(found.sums[0]);
    all.rank = std::max(all.rank, found.rank);
    if (found.aliased.size() > all.aliased.size()) all.aliased = std::move(found.aliased);
    all.converged = all.converged && found.converged;
  }
  return all;
}

// An empty column has the coefficient 0. A ridge holds it there, and without a penalty it is
// aliased.
Fit fit_used_columns(const Problem& problem, const SolverOptions& options, const Indices& used) {
  const ColumnSelection selection(problem, used);
  Fit fit = fit_model(selection.problem(), selection.options(options));
  fit.params = selection.expand(fit.params);
  if (fit.by_class.size() > 0) fit.by_class = selection.expand(fit.by_class);
  if (fit.direction.size() > 0) fit.direction = selection.expand(fit.direction);
  fit.separation.columns = selection.renumbered(fit.separation.columns);
  fit.aliased = selection.renumbered(fit.aliased);
  if (!problem.penalty.any()) {
    Eigen::ArrayX<bool> aliased = Eigen::ArrayX<bool>::Ones(problem.x.cols);
    aliased(at(used)) = false;
    aliased(at(fit.aliased)) = true;
    fit.aliased = indices_where(aliased.size(), aliased);
  } else if (!problem.penalty.has_kinks()) {
    fit.rank += problem.x.cols - count_of(used);
  }
  return fit;
}

}  // namespace

Fit fit_model(const Problem& problem, const SolverOptions& options, Shared shared) {
  constexpr int kBrief = 30;  // iterations, for a fit that is known to have no optimum
  if (problem.family->lacks_shape()) return fit_with_theta(problem, options);
  if (problem.effects != nullptr) return fit_absorbed(problem, options);
  if (const auto used =
          shared.dual == nullptr ? columns_worth_fitting(problem, options) : std::nullopt)
    return fit_used_columns(problem, options, *used);
  const Plan chosen = plan(problem, options);
  const Method first = chosen.methods[0];
  const NullModel null = fit_null_model(problem);
  const Report report(problem, null);
  if (problem.family->y().cols > 1 && takes_one_target(first))
    return report(solve_each_target(problem, null, options, chosen));

  std::optional<SeparationReport> separation =
      first == Method::gradient_descent ? std::nullopt : unpenalized_separation(problem);
  SolverOptions limited = options;
  if (separation)
    limited.max_iterations = std::min(options.max_iterations.value_or(kBrief), kBrief);
  PenaltyGrid once;
  // Separated data would keep a bounded fit going to its limit, so it first gets a few iterations.
  // If those neither finish it nor show separation, it is repeated with the full limit spelled out.
  const bool in_doubt =
      !separation && may_separate_within_bounds(problem) && !options.max_iterations;
  if (in_doubt) limited.max_iterations = 2 * kBrief;
  Solution found = std::move((separation ? solve(problem, null, limited, once)
                                         : solve(problem, null, limited, once, chosen, shared))[0]);
  if (in_doubt || (!separation && found.converged && may_separate_within_bounds(problem)))
    separation = separation_within_bounds(problem, found.params);
  if (in_doubt && !separation && !found.converged) {
    limited = options;
    limited.start = found.params;
    limited.max_iterations = kMaxIterations;
    return fit_model(problem, limited);
  }
  Fit fit = report(std::move(found));
  if (separation) {
    fit.separated = true;
    fit.converged = false;
    fit.covariance.reset();
    fit.separation = *separation;
  } else if (fit.separated) {
    fit.separation = ClassRanges(problem.x, *as_classes(problem.family), problem.intercept)
                         .report(fit.direction);
  }
  return fit;
}

}  // namespace lmfast
