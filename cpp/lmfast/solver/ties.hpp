// With dependent columns a lasso can have many minimisers. This picks the one of least norm.
#pragma once

#include "lmfast/linalg/cholesky.hpp"

namespace lmfast {

struct Ties {
  Matrix directions;  // in which a minimiser can move and stay one,
  Vector signs;       // so long as each entry keeps this sign or is zero; 0 allows either

  // The norm is ‖units ∘ x‖.
  [[nodiscard]] Vector shortest(Vector x, Vector units) const {
    if (directions.size() == 0) return x;
    units = (directions.cwiseAbs().rowwise().sum().array() > 0).select(units, 0);
    if (units.isZero(0)) return x;
    units /= units.maxCoeff();
    const Matrix measured = units.asDiagonal() * directions;
    const Vector along = measured.transpose() * Vector(units.cwiseProduct(x));
    Vector projected = x - (directions * cholesky(measured.transpose() * measured).solve(along));
    if (signs.cwiseProduct(projected).minCoeff() >= 0) return projected;

    // A sign is in the way. Go as far as signs allow along one direction at a time, which is exact
    // for separate dependencies.
    for (int sweep = 0; sweep < 50; ++sweep) {
      for (Index k = 0; k < directions.cols(); ++k) {
        const double length = measured.col(k).squaredNorm();
        if (length > 0) slide(x, k, -measured.col(k).dot(units.cwiseProduct(x)) / length);
      }
    }
    return x;
  }

 private:
  void slide(Vector& x, Index k, double step) const {
    const auto direction = directions.col(k);
    for (Index j = 0; j < x.size(); ++j) {
      if (signs[j] * (x[j] + (step * direction[j])) < 0) step = -x[j] / direction[j];
    }
    for (Index j = 0; j < x.size(); ++j) {
      const double next = x[j] + (step * direction[j]);
      x[j] = std::abs(next) <= 4 * kEpsilon * std::abs(x[j]) ? 0 : next;
    }
  }
};

}  // namespace lmfast
