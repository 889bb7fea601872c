// Runs the methods of a plan. This is the only place that calls them.
#pragma once

#include "lmfast/method/gram_path.hpp"
#include "lmfast/problem/dual_reduction.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {

// With an offset, the null model takes a small fit of its own.
NullModel fit_null_model(const Problem& problem);

// Work on X that a caller has done already, because several fits share it.
struct Shared {
  const GramPath* gram = nullptr;
  const DualReduction* dual = nullptr;
};

// A solution for each strength of the grid, which is chosen on the way if it was not given.
Solutions solve(const Problem& problem, const NullModel& null, const SolverOptions& options,
                PenaltyGrid& grid, const Plan& chosen, Shared shared = {});

inline Solutions solve(const Problem& problem, const NullModel& null, const SolverOptions& options,
                       PenaltyGrid& grid) {
  return solve(problem, null, options, grid, plan(problem, options, grid.size()));
}

}  // namespace lmfast
