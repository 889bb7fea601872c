// Limited-memory BFGS: corrects a preconditioner by the curvature that recent steps revealed.
#pragma once

#include <ranges>

#include "lmfast/base/reduce.hpp"
#include "lmfast/solver/objective.hpp"

namespace lmfast {

class LbfgsMemory {
 public:
  explicit LbfgsMemory(Index most_pairs) : most_pairs_(most_pairs) {}

  void clear() { pairs_.clear(); }

  void remember(Vector step, Vector gradient_change) {
    const double curvature = step.dot(gradient_change);
    if (!(curvature > 0)) return;
    if (count_of(pairs_) == most_pairs_) pairs_.erase(pairs_.begin());
    pairs_.push_back({std::move(step), std::move(gradient_change), curvature});
  }

  // Returns −H⁻¹·gradient, by the two-loop recursion (Nocedal, 1980).
  Vector direction(const Vector& gradient, const Preconditioner& preconditioner) {
    const Partition parts(gradient.size(), kCachedValues, 24);
    Vector v = -gradient;
    Update update;
    for (Pair& pair : std::views::reverse(pairs_)) {
      pair.share = update_and_dot(parts, update, pair.step, v) / pair.curvature;
      update = {-pair.share, &pair.gradient_change};
    }
    update.apply(v, {0, v.size()});
    v = preconditioner.solve(v);
    // An inaccurate preconditioner is usually wrong in scale too; an accurate one is left alone.
    if (!pairs_.empty() && preconditioner.error > 0.1) v *= scale(preconditioner);
    update = {};
    for (const Pair& pair : pairs_) {
      const double excess = update_and_dot(parts, update, pair.gradient_change, v) / pair.curvature;
      update = {pair.share - excess, &pair.step};
    }
    update.apply(v, {0, v.size()});
    return v;
  }

 private:
  static constexpr Index kCachedValues = 512;

  // A multiple of a vector that has yet to be added.
  struct Update {
    double factor = 0;
    const Vector* along = nullptr;

    void apply(Vector& v, RowRange part) const {
      if (along != nullptr)
        v.segment(part.first, part.count) += factor * along->segment(part.first, part.count);
    }
  };

  // It has a floor: one direction whose curvature the preconditioner underestimates must not shrink
  // the steps in all the others, which would pass for convergence.
  [[nodiscard]] double scale(const Preconditioner& preconditioner) const {
    const Vector& change = pairs_.back().gradient_change;
    return std::max(0.1, pairs_.back().curvature / change.dot(preconditioner.solve(change)));
  }

  // Updates v and returns other·v. Long vectors are read once for both, and on every thread.
  static double update_and_dot(const Partition& parts, Update update, const Vector& other,
                               Vector& v) {
    return reduce(parts, [&](RowRange task) {
      double sum = 0;
      for_each_block(task, kCachedValues, [&](RowRange part) {
        update.apply(v, part);
        sum += other.segment(part.first, part.count).dot(v.segment(part.first, part.count));
      });
      return sum;
    });
  }

  struct Pair {
    Vector step;
    Vector gradient_change;
    double curvature;
    double share = 0;
  };

  Index most_pairs_;
  std::vector<Pair> pairs_;
};

}  // namespace lmfast
