// The last step of a complete orthogonal decomposition: from any solution to the shortest one.
#pragma once

#include "lmfast/linalg/cholesky.hpp"

namespace lmfast {

struct NullSpace {
  Matrix vectors;
  Matrix errors;  // how far rounding may have moved each entry
  Vector units;   // if not empty, the norm is that of the entries times these

  // Returns the rows from `fixed` on that take part in a dependency, with row `fixed` numbered 0.
  [[nodiscard]] Indices involved(Index fixed) const;

  // Moves each column of `solutions` along the null vectors to where its rows from `fixed` on have
  // the least norm. Each entry keeps its relative accuracy, whatever the units.
  void shorten(Matrix& solutions, Index fixed) const;
};

}  // namespace lmfast
