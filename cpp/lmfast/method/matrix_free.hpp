// Ridge fits of very wide sparse data, by L-BFGS, in memory proportional to the rows and columns.
#pragma once

#include "lmfast/method/solution.hpp"
#include "lmfast/problem/problem.hpp"

namespace lmfast {

// With `trial_iterations`, it returns nothing unless it can show within so many that it has the
// optimum to six digits.
std::optional<Solution> solve_matrix_free(const Problem& problem, const NullModel& null,
                                          const SolverOptions& options,
                                          std::optional<int> trial_iterations);

}  // namespace lmfast
