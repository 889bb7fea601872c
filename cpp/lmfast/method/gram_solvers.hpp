// Penalised least squares from the Gram matrix of [1, X, y] alone.
#pragma once

#include "lmfast/method/solution.hpp"
#include "lmfast/problem/penalty_grid.hpp"

namespace lmfast {

// Solves for the strengths in turn, and chooses them if need be. It stops short at the first whose
// equations pass the condition number `limit`. The solutions are in working coordinates, and have
// no loss.
Solutions solve_from_moments(const Problem& problem, const Matrix& moments,
                             const WorkingPenalty& penalty, PenaltyGrid& grid, double limit);

}  // namespace lmfast
