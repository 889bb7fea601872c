// With dependent columns a lasso can have many minimisers. This picks the one of least norm.
#pragma once

#include <utility>

#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/solver/elastic_net.hpp"

namespace lmfast {

struct Ties {
  Matrix directions;             // in which a minimiser can move and remain one
  std::vector<Interval> pieces;  // within which each entry must stay
  Vector norms;  // of the columns; a direction trades one unit-norm column for others

  // One direction that moves along all of them.
  [[nodiscard]] Vector generic() const {
    return directions * (generic_matrix(directions.cols()).array() + 1).matrix().normalized();
  }

  // Minimises ‖units ∘ x‖ over the ties. An entry outside its piece gets a huge weight, which
  // presses it back, and the projection is repeated until the set of such entries is stable.
  [[nodiscard]] Vector shortest(const Vector& start, Vector units) const {
    constexpr double kPressure = 1e5;
    if (directions.size() == 0) return start;
    const Vector reach = directions.cwiseAbs().rowwise().sum();
    for (Index j = 0; j < units.size(); ++j) units[j] *= reach[j] > 0 ? 1 : 0;
    if (units.isZero(0)) return start;
    units /= units.maxCoeff();

    Vector x = start;
    Vector weights = units;
    Vector goal = Vector::Zero(x.size());
    const auto project = [&] {
      const Matrix measured = weights.asDiagonal() * directions;
      const Vector along = measured.transpose() * Vector(weights.cwiseProduct(x - goal));
      x -= directions * cholesky(measured.transpose() * measured).solve(along);
    };
    for (int round = 0, stable = 0; round < 60 && stable < 3; ++round) {
      project();
      ++stable;
      for (Index j = 0; j < x.size(); ++j) {
        const double inside = pieces[j].nearest(x[j]);
        const double weight = units[j] * (inside != x[j] ? kPressure : 1);
        goal[j] = inside != x[j] ? inside * (1 - (1 / square(kPressure))) : 0;
        if (std::exchange(weights[j], weight) != weight) stable = 0;
      }
    }
    // A pressed entry stays a little outside, so it aims that much further in.
    for (Index j = 0; j < x.size(); ++j) goal[j] += pieces[j].nearest(x[j]) - x[j];
    if (weights != units) project();
    const double size =
        reach.cwiseSign().cwiseProduct(norms).cwiseProduct(start).lpNorm<Eigen::Infinity>();
    const double dust = 1e-8 * units.cwiseProduct(start).lpNorm<Eigen::Infinity>();
    for (Index j = 0; j < x.size(); ++j) {
      if (units[j] == 0) continue;
      const double outside = std::abs(x[j] - pieces[j].nearest(x[j]));
      if (outside * units[j] > dust || outside * norms[j] > 1e-9 * size) return start;
      const double near = 1e-12 * reach[j] * size;
      if (x[j] < pieces[j].low + near) x[j] = pieces[j].low;
      if (x[j] > pieces[j].high - near) x[j] = pieces[j].high;
    }
    return x;
  }
};

}  // namespace lmfast
