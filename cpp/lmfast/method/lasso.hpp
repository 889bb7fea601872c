// Any family with an elastic net, by proximal Newton on a working set (Lee, Sun and Saunders,
// 2014).
//
// Most parameters stay zero, so the solver works on those in use and the likeliest of the rest. One
// pass then checks the optimality condition of all the others, and brings in any that fail it.
#pragma once

#include "lmfast/method/solution.hpp"
#include "lmfast/problem/penalty_grid.hpp"
#include "lmfast/solver/ties.hpp"

namespace lmfast {

// Solves for each strength in turn, and chooses them if need be.
Solutions solve_lasso(const Problem& problem, const NullModel& null, const SolverOptions& options,
                      PenaltyGrid& grid);

// Fills in the params, rank and aliased columns from a minimiser over some `variables`.
void settle_ties(const Ties& ties, const Vector& point, const Indices& variables,
                 const WorkingPenalty& penalty, bool intercept, Solution& solution);

}  // namespace lmfast
