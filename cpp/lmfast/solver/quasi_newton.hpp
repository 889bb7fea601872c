// Newton's method and L-BFGS are one loop. Each step solves with the latest Hessian, corrected by
// BFGS for the steps since; they differ only in how often a new Hessian is taken.
#pragma once

#include "lmfast/solver/objective.hpp"

namespace lmfast {

enum class Refresh : std::uint8_t { always, rarely, when_it_pays };

inline constexpr Index kShortMemory = 8;

struct QuasiNewtonOptions {
  Refresh refresh = Refresh::when_it_pays;
  double tolerance = 1e-8;  // on the error that remains, as a step_size()
  int max_iterations = kMaxIterations;
  int max_flat_steps = 20;  // the limit on steps whose fall in value is lost to rounding
  // If set, it is called after 40, 160, 640, … iterations. True means that there is no minimiser.
  std::function<bool(const Vector& point, Index iterations)> known_unbounded;
  // If set, it stands in for the first Hessian.
  std::optional<Preconditioner> preconditioner;
  // A safe point and its value. The first step goes there if the start is far worse.
  Vector fallback_start;
  double fallback_value = kInfinity;

  Index memory = 30;  // the steps that BFGS remembers
};

SolverSummary minimize(Objective& objective, Vector start, const QuasiNewtonOptions& options);

// Goes on from `start` after an earlier run, within the same limit on all their iterations.
SolverSummary resume(Objective& objective, const SolverSummary& earlier, Vector start,
                     QuasiNewtonOptions options);

}  // namespace lmfast
