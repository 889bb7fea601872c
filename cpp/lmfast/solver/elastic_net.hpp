// The part of an objective that acts on each variable alone.
#pragma once

#include <algorithm>

#include "lmfast/base/types.hpp"

namespace lmfast {

struct Interval {
  double low = -kInfinity;
  double high = kInfinity;

  [[nodiscard]] double nearest(double x) const { return std::clamp(x, low, high); }
  [[nodiscard]] bool is_open() const { return low == -kInfinity && high == kInfinity; }
};

// The penalty Σ l1ⱼ·|xⱼ| + ½·ridgeⱼ·xⱼ², within any bounds. An infinite l1ⱼ holds xⱼ at zero.
struct ElasticNet {
  Vector l1;
  Vector ridge;
  Vector lower;  // Both are empty if nothing is bounded.
  Vector upper;

  [[nodiscard]] Interval bounds(Index j) const {
    return lower.size() > 0 ? Interval{lower[j], upper[j]} : Interval{};
  }
  // Whether the penalty is smooth in this variable everywhere.
  [[nodiscard]] bool is_smooth(Index j) const { return l1[j] == 0 && bounds(j).is_open(); }
  // The variables that are neither zero nor on a bound make up the support.
  [[nodiscard]] bool is_pinned(Index j, double x) const {
    return x == 0 || (lower.size() > 0 && (x == lower[j] || x == upper[j]));
  }
  // The part of the bounds on one side of zero.
  [[nodiscard]] Interval side(Index j, bool positive) const {
    const auto [low, high] = bounds(j);
    return positive ? Interval{std::max(low, 0.0), high} : Interval{low, std::min(high, 0.0)};
  }
  // The interval about a variable of the support on which its penalty is smooth.
  [[nodiscard]] Interval piece(Index j, double x) const {
    return l1[j] > 0 ? side(j, x > 0) : bounds(j);
  }

  [[nodiscard]] Vector nearest(Vector x) const {
    return lower.size() > 0 ? Vector(x.cwiseMax(lower).cwiseMin(upper)) : x;
  }

  // Applies `pick` to each of the vectors that are held.
  [[nodiscard]] ElasticNet rearranged(const auto& pick) const {
    if (lower.size() == 0) return {pick(l1), pick(ridge)};
    return {pick(l1), pick(ridge), pick(lower), pick(upper)};
  }

  [[nodiscard]] double value(const Vector& x) const { return change(Vector::Zero(x.size()), x); }

  // value(to) − value(from), without the cancellation.
  [[nodiscard]] double change(const Vector& from, const Vector& to) const {
    double sum = 0;
    for (Index j = 0; j < to.size(); ++j) {
      if (to[j] == from[j]) continue;
      sum += (l1[j] * (std::abs(to[j]) - std::abs(from[j]))) +
             (ridge[j] * (to[j] - from[j]) * (to[j] + from[j]) / 2);
    }
    return sum;
  }

  // The rates at which the whole objective grows as x rises and as it falls, given the smooth
  // part's slope. Crossing a bound has an infinite rate.
  struct Rates {
    double rising;
    double falling;

    [[nodiscard]] double least() const { return std::min(rising, falling); }
  };
  [[nodiscard]] Rates rates(Index j, double x, double slope) const {
    const double smooth = x == 0 ? slope : slope + (ridge[j] * x);
    return {x >= bounds(j).high ? kInfinity : smooth + (x < 0 ? -l1[j] : l1[j]),
            x <= bounds(j).low ? kInfinity : (x > 0 ? -l1[j] : l1[j]) - smooth};
  }

  // The smallest subgradient of the whole objective.
  [[nodiscard]] double subgradient(Index j, double x, double slope) const {
    const auto [rising, falling] = rates(j, x, slope);
    return rising < 0 ? rising : -std::min(falling, 0.0);
  }
};

}  // namespace lmfast
