// Limited-memory BFGS: corrects a preconditioner by the curvature that recent steps revealed.
#pragma once

#include <ranges>

#include "lmfast/solver/objective.hpp"

namespace lmfast {

class LbfgsMemory {
 public:
  void clear() { pairs_.clear(); }

  void remember(Vector step, Vector gradient_change, const Preconditioner& preconditioner) {
    // With very many parameters, a long memory costs as much as the passes that it saves.
    const std::size_t most_pairs = step.size() > 30000 ? 8 : 30;
    const double curvature = step.dot(gradient_change);
    if (!(curvature > 0)) return;
    // The scale has a floor: one direction whose curvature the preconditioner underestimates must
    // not shrink the steps in all the others, which would pass for convergence.
    scale_ = std::max(0.1, curvature / gradient_change.dot(preconditioner.solve(gradient_change)));
    if (pairs_.size() == most_pairs) pairs_.erase(pairs_.begin());
    pairs_.push_back({std::move(step), std::move(gradient_change), curvature});
  }

  // Returns −H⁻¹·gradient, by the two-loop recursion (Nocedal, 1980).
  Vector direction(const Vector& gradient, const Preconditioner& preconditioner) {
    Vector v = -gradient;
    for (Pair& pair : std::views::reverse(pairs_)) {
      pair.share = pair.step.dot(v) / pair.curvature;
      v -= pair.share * pair.gradient_change;
    }
    v = preconditioner.solve(v);
    // An inaccurate preconditioner is usually wrong in scale too; an accurate one is left alone.
    if (!pairs_.empty() && preconditioner.error > 0.1) v *= scale_;
    for (const Pair& pair : pairs_) {
      v += (pair.share - (pair.gradient_change.dot(v) / pair.curvature)) * pair.step;
    }
    return v;
  }

 private:
  struct Pair {
    Vector step;
    Vector gradient_change;
    double curvature;
    double share = 0;
  };

  std::vector<Pair> pairs_;
  double scale_ = 1;
};

}  // namespace lmfast
