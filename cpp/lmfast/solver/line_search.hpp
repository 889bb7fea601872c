// Backtracking for convex objectives.
#pragma once

#include <algorithm>

#include "lmfast/solver/objective.hpp"

namespace lmfast {

struct Step {
  Vector change;
  Evaluation evaluation;
};

// Tries the whole of `direction` first, since near the optimum that is always right.
inline std::optional<Step> line_search(Objective& objective, const Vector& point,
                                       const Evaluation& here, const Vector& direction,
                                       bool with_hessian) {
  constexpr double kSufficient = 1e-4;
  constexpr int kMaxTrials = 50;
  const double slope = here.gradient.dot(direction);
  const double noise = (1e-13 * std::abs(here.value)) + here.noise;
  double length = 1;
  for (int trial = 0; trial < kMaxTrials; ++trial) {
    Step step{length * direction, objective.evaluate(point + (length * direction), with_hessian)};
    if (!step.evaluation.finite()) {
      length *= 0.01;
      continue;
    }
    const double rise = step.evaluation.value - here.value;
    const double end_slope = step.evaluation.gradient.dot(direction);
    // Once the fall is lost in the value's rounding, the slope still tells whether there was one.
    const bool fell = -length * slope > noise ? rise <= kSufficient * length * slope
                                              : rise <= noise && end_slope <= -0.9 * slope;
    if (fell) return step;
    length *= std::clamp(slope / (slope - end_slope), 0.1, 0.5);
  }
  return std::nullopt;
}

}  // namespace lmfast
