#include "lmfast/fit/solve.hpp"

#include "lmfast/family/gaussian.hpp"
#include "lmfast/method/methods.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/solver/objective.hpp"

namespace lmfast {
namespace {

Problem as_least_squares(const Problem& problem, const ArrayView& y, Penalty penalty) {
  return {problem.x, std::make_shared<Gaussian>(Response{y, problem.weights()}), problem.intercept,
          std::move(penalty)};
}

// Solves the problem on the span of its rows, by whichever methods suit that. It leaves a fit whose
// errors are wanted to the next method, if it turns out that they exist.
Solutions solve_dual(const Problem& problem, const NullModel& null, SolverOptions options,
                     PenaltyGrid& grid, const DualReduction& dual) {
  const Problem reduced = dual.reduced(problem);
  if (options.start.size() > 0) {
    const Matrix at_start = scores(InputDesign(problem.intercept, problem.x), options.start);
    options.start =
        solve_normal_equations(as_least_squares(reduced, ArrayView::of(at_start), {})).params;
  }
  options.method.reset();
  options.needs_direction = true;
  Solutions solutions = solve(reduced, null, options, grid);

  const bool penalized = problem.penalty.any();
  const bool leaves_no_residuals = problem.family->is_least_squares() && !penalized &&
                                   solutions[0].rank >= problem.weights().positive_rows();
  if (problem.covariance.wanted() && solutions[0].converged && !leaves_no_residuals) return {};
  const Matrix expanded = dual.expand(side_by_side(solutions));
  for (Index k = 0; k < count_of(solutions); ++k) {
    Solution& found = solutions[k];
    found.params = expanded.middleCols(k * found.params.cols(), found.params.cols());
    if (found.direction.size() > 0) found.direction = dual.expand(found.direction);
    if (dual.orthogonal() && found.solver == Solver::cholesky) found.solver = Solver::orthogonal;
    dual.expand_rank(penalized, found.rank, found.aliased);
  }
  return solutions;
}

// Runs a method that takes one ridge at a time. Returns nothing if the method hands over.
std::optional<Solution> solve_one(Method method, const Problem& problem, const NullModel& null,
                                  const SolverOptions& options, const Plan& chosen) {
  if (method == Method::normal_equations) return solve_normal_equations(problem);
  if (method == Method::mixed_precision)
    return problem.penalty.has_kinks() ? solve_refined_lasso(problem)
                                       : solve_in_mixed_precision(problem);
  if (method == Method::row_space) {
    auto found = solve_in_row_space(problem, chosen.trial_iterations.value_or(kMaxIterations));
    if (found || std::min(problem.x.rows, problem.x.cols) <= kMaxGramSize) return found;
    throw InvalidInput(
        "X has over 10,000 rows and columns, which are too many to factor, and they are too nearly "
        "dependent for conjugate gradients; pass l2, or rescale any column in large units");
  }
  if (method == Method::newton) return solve_by_newton(problem, null, options);
  if (method == Method::matrix_free)
    return solve_matrix_free(problem, null, options, chosen.trial_iterations);
  // Descent learns nothing of the rank, which is that of least squares on the same columns.
  PenaltyGrid once;
  const Solutions columns = solve(as_least_squares(problem, problem.family->y(), problem.penalty),
                                  {Eigen::RowVectorXd::Zero(1)}, {}, once);
  Solution found = solve_by_descent(problem, options);
  found.rank = columns[0].rank;
  found.aliased = columns[0].aliased;
  return found;
}

Matrix constant_less_offset(const ArrayView& y, const ArrayView& offset, double value) {
  return Matrix::NullaryExpr(
      y.rows, 1, [&](Index i, Index) { return value - (offset.given() ? offset(i) : 0); });
}

// Without an intercept, the inverse link has no loss at zero. So its fit starts from the scores
// that are nearest to those of the best intercept.
Matrix start_near_constant(const Problem& problem) {
  const ArrayView& y = problem.family->y();
  const double score = problem.family->null_model(true).intercepts[0];
  const auto constant = RowValues::of<constant_less_offset>(y.source(), y.rows, 1, y,
                                                            problem.family->offset(), score);
  PenaltyGrid once;
  return solve(as_least_squares(problem, constant.view(), {}), {Eigen::RowVectorXd::Zero(1)}, {},
               once)[0]
      .params;
}

Solutions run(Method method, const Problem& problem, const NullModel& null,
              const SolverOptions& options, PenaltyGrid& grid, const Plan& chosen, Shared shared) {
  if (method == Method::proximal_newton) return solve_lasso(problem, null, options, grid);
  if (method == Method::gram_path)
    return shared.gram != nullptr ? shared.gram->solve(grid) : GramPath(problem, {}).solve(grid);

  // Only the methods above can choose the strengths of a lasso.
  if (!grid.chosen() && problem.penalty.has_kinks()) return {};
  Penalty ridge = problem.penalty;
  if (!grid.chosen() || (ridge.standardize && ridge.deviations.size() == 0)) {
    const MeasuredColumns columns(problem.x, problem.weights(), problem.intercept);
    if (!grid.chosen()) grid.choose_for_ridge(WorkingPenalty(problem, columns), *problem.family);
    ridge = measured_ridge(std::move(ridge), columns);
  }
  if (method == Method::dual) {
    const Problem measured = problem.with(ridge);
    if (shared.dual != nullptr) return solve_dual(measured, null, options, grid, *shared.dual);
    return solve_dual(measured, null, options, grid, DualReduction(measured));
  }

  Solutions solutions;
  SolverOptions warm = options;
  for (const double strength : grid.strengths()) {
    if (!solutions.empty()) warm.start = solutions.back().params;
    auto found = solve_one(method, problem.with(ridge.times(strength)), null, warm, chosen);
    if (!found) break;
    solutions.push_back(std::move(*found));
    grid.tick();
  }
  return solutions;
}

}  // namespace

NullModel fit_null_model(const Problem& problem) {
  const Family& family = *problem.family;
  NullModel null = family.null_model(problem.intercept);
  const ArrayView& offset = family.offset();
  if (offset.given()) {
    // Starting from the typical offset keeps a large common part of it from saturating every row.
    const double mean = family.typical_offset();
    if (!std::isfinite(mean)) require_finite(offset, "offset");
    if (problem.intercept) {
      const Matrix start = raised_into_domain(InputDesign(true, offset.no_columns()), family,
                                              null.intercepts.array() - mean);
      const Solution found = solve_by_newton({offset.no_columns(), problem.family}, {start}, {});
      return {found.params, found.loss};
    }
  }
  if (offset.given() || std::isnan(null.loss)) {
    null.loss =
        derivatives(InputDesign(true, problem.x.no_columns()), family, null.intercepts).totals.loss;
  }
  return null;
}

Solutions solve(const Problem& problem, const NullModel& null, const SolverOptions& options,
                PenaltyGrid& grid, const Plan& chosen, Shared shared) {
  if (problem.family->needs_positive_scores() && std::isinf(null.loss) &&
      options.start.size() == 0) {
    SolverOptions started = options;
    started.start = start_near_constant(problem);
    return solve(problem, null, started, grid, chosen, shared);
  }
  Solutions all = run(chosen.methods[0], problem, null, options, grid, chosen, shared);
  for (Index next = 1; count_of(all) < grid.size(); ++next) {
    if (next == count_of(chosen.methods))
      throw InvalidInput("that method cannot solve this problem");
    PenaltyGrid rest = grid.from(count_of(all));
    PenaltyGrid& left = all.empty() ? grid : rest;
    std::ranges::move(run(chosen.methods[next], problem, null, options, left, chosen, shared),
                      std::back_inserter(all));
  }
  return all;
}

}  // namespace lmfast
