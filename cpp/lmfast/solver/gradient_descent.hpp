// Plain gradient descent, for teaching and for comparison: a fixed rule, and no line search.
#pragma once

#include "lmfast/base/thread_pool.hpp"
#include "lmfast/solver/objective.hpp"

namespace lmfast {

// `step_for(gradient)` is the step to take. The preconditioner only judges whether the gradient is
// small.
template <class StepFor>
SolverSummary descend(Objective& objective, Vector start, const StepFor& step_for,
                      const Preconditioner& preconditioner, double tolerance, int max_iterations) {
  SolverSummary summary;
  summary.point = std::move(start);
  while (true) {
    const Evaluation& here = summary.evaluation = objective.evaluate(summary.point, false);
    summary.history.push_back(here.value);
    const Vector newton = preconditioner.solve(here.gradient);
    summary.decrement_squared = here.gradient.dot(newton);
    if (!here.finite()) {
      summary.stop = Stop::not_finite;
    } else if (!here.unbounded && step_size(newton, summary.decrement_squared, preconditioner,
                                            here.curvature) <= tolerance) {
      summary.stop = Stop::converged;
    } else if (std::ssize(summary.history) <= max_iterations) {
      summary.point += step_for(here.gradient);
      poll_for_cancellation();
      continue;
    }
    return summary;
  }
}

}  // namespace lmfast
