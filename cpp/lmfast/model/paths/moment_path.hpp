// Penalised least squares from the Gram matrix of [1, X, y] alone.
#pragma once

#include "lmfast/model/paths/lasso.hpp"
#include "lmfast/model/paths/path.hpp"

namespace lmfast {

// Solves for the penalties in turn, choosing them if need be. It stops short at the first whose
// equations pass the condition number `limit`. The solutions have no loss and no history.
std::vector<LassoSolution> solve_from_moments(const Matrix& moments, const WorkingPenalty& penalty,
                                              const Regressors& x, double total_weight,
                                              PenaltyGrid& grid, double limit);

}  // namespace lmfast
