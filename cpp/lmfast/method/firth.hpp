// The penalised likelihood of Firth (1993) for a binary outcome: the loss less ½·log det H, for its
// Hessian H. H vanishes along a separating direction, so the minimiser is always finite.
#pragma once

#include "lmfast/problem/reparameterization.hpp"
#include "lmfast/solver/quasi_newton.hpp"

namespace lmfast {

// `start` is in the coordinates of `basis`. The objective is not convex: a row of high leverage can
// hold a local minimum of its own. So without a start, several are tried where there are such rows.
SolverSummary minimize_firth(const Reparameterization& basis, const Family& family, Vector start,
                             const QuasiNewtonOptions& options);

}  // namespace lmfast
