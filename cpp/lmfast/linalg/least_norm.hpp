// The last step of a complete orthogonal decomposition: from any solution to the shortest one.
#pragma once

#include "lmfast/linalg/cholesky.hpp"

namespace lmfast {

struct NullSpace {
  Matrix vectors;
  Matrix errors;  // how far rounding may have moved each entry
  Vector units;   // if not empty, the norm is that of the entries times these

  // The rows from `fixed` on that take part in a dependency, counted from there.
  [[nodiscard]] Indices involved(Index fixed) const;

  // Moves each column of `solutions` along the null vectors to where its rows from `fixed` on have
  // the least norm. Each entry keeps its relative accuracy, whatever the units.
  void shorten(Matrix& solutions, Index fixed) const;
};

// A⁺·b, from the factor of diag(scales)·A·diag(scales) and the null space of A.
inline Matrix least_norm_solve(const Factor& factor, const NullSpace& null, const Vector& scales,
                               Matrix b) {
  null.shorten(b, 0);
  Matrix x = scales.asDiagonal() * factor.solve_many(scales.asDiagonal() * b);
  null.shorten(x, 0);
  return x;
}

}  // namespace lmfast
