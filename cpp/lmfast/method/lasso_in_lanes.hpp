// Least squares with l1 from one Gram matrix, for many strengths or many targets at once.
#pragma once

#include <span>

#include "lmfast/method/solution.hpp"
#include "lmfast/problem/penalty.hpp"
#include "lmfast/solver/descent_in_lanes.hpp"

namespace lmfast {

class LassoInLanes {
 public:
  // `moments` is the Gram matrix of [1, X, Y] in working coordinates, and may be folded.
  LassoInLanes(const Problem& problem, const Matrix& moments);

  // The condition number of [1, X], which no support exceeds. It is infinite below full rank.
  [[nodiscard]] double condition() const { return condition_; }
  [[nodiscard]] double centred_condition() const { return centred_condition_; }

  // Solves one target for each strength, from the parameters `start`. The solutions are in working
  // coordinates and have no losses. There are none if this way would be slow.
  [[nodiscard]] Solutions path(const ElasticNet& unit, std::span<const double> strengths,
                               const Vector& start) const;

  // Solves every target, and gives parameters in their units. `penalty` is for a response of scale
  // 1. Returns nothing if this way would be slow, or a residual sum would have too few digits.
  [[nodiscard]] std::optional<Solution> targets(const ElasticNet& penalty, const Standardizer& x,
                                                const Standardizer& y) const;

 private:
  [[nodiscard]] ElasticNets centred(const ElasticNet& unit) const;

  const Matrix& moments_;
  Index size_;
  Index cols_;
  Vector means_;  // of [X, Y]; zeros without an intercept
  double condition_ = kInfinity;
  double centred_condition_ = kInfinity;
};

}  // namespace lmfast
