// With dependent columns a lasso can have many minimisers. This picks the one of least norm.
#pragma once

#include <utility>

#include "lmfast/linalg/cholesky.hpp"

namespace lmfast {

struct Ties {
  Matrix directions;  // in which a minimiser can move and remain one
  Vector signs;       // each entry must keep this sign or be zero; 0 allows either
  Vector norms;       // of the columns; a direction trades one unit-norm column for others

  // One direction that moves along all of them.
  [[nodiscard]] Vector generic() const {
    return directions * (generic_matrix(directions.cols()).array() + 1).matrix().normalized();
  }

  // Minimises ‖units ∘ x‖ over the ties. An entry of the wrong sign gets a huge weight, which
  // presses it to zero, and the projection is repeated until the set of such entries is stable.
  [[nodiscard]] Vector shortest(const Vector& start, Vector units) const {
    constexpr double kPressure = 1e5;
    if (directions.size() == 0) return start;
    const Vector reach = directions.cwiseAbs().rowwise().sum();
    for (Index j = 0; j < units.size(); ++j) units[j] *= reach[j] > 0 ? 1 : 0;
    if (units.isZero(0)) return start;
    units /= units.maxCoeff();

    Vector x = start;
    Vector weights = units;
    for (int round = 0, stable = 0; round < 60 && stable < 3; ++round) {
      const Matrix measured = weights.asDiagonal() * directions;
      const Vector along = measured.transpose() * Vector(weights.cwiseProduct(x));
      x -= directions * cholesky(measured.transpose() * measured).solve(along);
      ++stable;
      for (Index j = 0; j < x.size(); ++j) {
        const double weight = units[j] * (signs[j] * x[j] < 0 ? kPressure : 1);
        if (std::exchange(weights[j], weight) != weight) stable = 0;
      }
    }
    const double size =
        reach.cwiseSign().cwiseProduct(norms).cwiseProduct(start).lpNorm<Eigen::Infinity>();
    const double dust = 1e-8 * units.cwiseProduct(start).lpNorm<Eigen::Infinity>();
    for (Index j = 0; j < x.size(); ++j) {
      if (units[j] == 0 || signs[j] == 0) continue;
      if (signs[j] * x[j] * units[j] < -dust) return start;
      if (signs[j] * x[j] < 1e-12 * reach[j] * size) x[j] = 0;
    }
    return x;
  }
};

}  // namespace lmfast
