// Plain gradient descent on the columns as given, for teaching and for comparison.
#pragma once

#include "lmfast/method/solution.hpp"
#include "lmfast/problem/problem.hpp"

namespace lmfast {

// It leaves the rank and the aliased columns to the caller.
Solution solve_by_descent(const Problem& problem, const SolverOptions& options);

}  // namespace lmfast
