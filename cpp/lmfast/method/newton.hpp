// Any smooth family with any ridge, by Newton's method and L-BFGS on the columns.
#pragma once

#include "lmfast/method/solution.hpp"
#include "lmfast/problem/problem.hpp"

namespace lmfast {

// Chooses coordinates, a start and a preconditioner, and afterwards makes sure that the estimate
// exists.
Solution solve_by_newton(const Problem& problem, const NullModel& null,
                         const SolverOptions& options);

}  // namespace lmfast
