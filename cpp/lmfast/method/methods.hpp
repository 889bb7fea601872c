// The ways to solve a problem. Each has a file of its own, and docs/architecture.md says which runs
// when. GramPath, which outlasts one solve, has its own header.
#pragma once

#include "lmfast/method/solution.hpp"
#include "lmfast/problem/penalty.hpp"

namespace lmfast {

// Solves least squares with any ridge. Among several minimisers it gives the one of least norm.
Solution solve_normal_equations(const Problem& problem);

// Does the same from a Gram matrix in float32, which costs half as much, and refines the solution
// in float64. It gives no errors, and returns nothing unless the columns are well conditioned.
std::optional<Solution> solve_in_mixed_precision(const Problem& problem);

// Does that for one target with l1 or bounds, whose penalty must not be standardised.
std::optional<Solution> solve_refined_lasso(const Problem& problem);

// Solves any other family with any ridge, by Newton's method and L-BFGS. It chooses coordinates, a
// start and a preconditioner, and afterwards makes sure that the estimate exists.
Solution solve_by_newton(const Problem& problem, const NullModel& null,
                         const SolverOptions& options);

// Solves any family with l1 or bounds, for each strength in turn. It may choose the strengths.
Solutions solve_lasso(const Problem& problem, const NullModel& null, const SolverOptions& options,
                      PenaltyGrid& grid);

// Solves any family with a ridge on very wide sparse data, in memory linear in rows and columns.
// With `trial_iterations`, it returns nothing unless it proves six digits within that many.
std::optional<Solution> solve_matrix_free(const Problem& problem, const NullModel& null,
                                          const SolverOptions& options,
                                          std::optional<int> trial_iterations);

// Solves unpenalised least squares on a sparse X by conjugate gradients. It returns nothing unless
// they converge within so many iterations, and leave no doubt about the rank.
std::optional<Solution> solve_in_row_space(const Problem& problem, int max_iterations);

// Runs plain gradient descent on the columns as given. It leaves the rank to the caller.
Solution solve_by_descent(const Problem& problem, const SolverOptions& options);

}  // namespace lmfast
