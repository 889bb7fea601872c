// Backtracking to the condition of Armijo (1966), for Newton's method and for proximal Newton.
#pragma once

#include "lmfast/solver/elastic_net.hpp"
#include "lmfast/solver/objective.hpp"

namespace lmfast {

struct Step {
  Vector change;
  Evaluation evaluation;
  int backtracks = 0;
};

// Tries the whole of `direction` first, since near the optimum that is always right. With a
// `penalty`, the objective must be convex, and their sum is what has to fall.
inline std::optional<Step> line_search(Objective& objective, const Vector& point,
                                       const Evaluation& here, const Vector& direction,
                                       bool with_hessian, const ElasticNet* penalty = nullptr) {
  constexpr double kSufficient = 1e-4;
  constexpr int kMaxTrials = 50;
  const auto penalty_rise = [&](double length) {
    return penalty != nullptr ? penalty->change(point, point + (length * direction)) : 0;
  };
  const double slope = std::min(here.gradient.dot(direction) + penalty_rise(1), 0.0);
  const double value = std::abs(here.value) + (penalty != nullptr ? penalty->value(point) : 0);
  const double noise = (1e-13 * value) + here.noise;
  double length = 1;
  for (int trial = 0; trial < kMaxTrials; ++trial) {
    Evaluation there = objective.evaluate(point + (length * direction), with_hessian);
    if (!there.finite()) {
      length *= trial < 8 ? 0.5 : 0.01;  // The edge of a link's domain may be close.
      continue;
    }
    const double added = penalty_rise(length);
    const double rise = there.value - here.value + added;
    const double end_slope = there.gradient.dot(direction) + (added / length);
    // Once the fall is lost in the value's rounding, the slope still tells whether there was one.
    // But a penalty's slope cancels the loss's, which leaves only rounding, so then a step passes
    // unless the value visibly rises.
    const bool fell = -length * slope > noise
                          ? rise <= kSufficient * length * slope
                          : rise <= noise && (penalty != nullptr || end_slope <= -0.9 * slope);
    if (fell || (penalty != nullptr && end_slope <= kSufficient * slope))
      return Step{length * direction, std::move(there), trial};
    length *= std::clamp(slope / (slope - end_slope), 0.1, 0.5);
  }
  return std::nullopt;
}

}  // namespace lmfast
