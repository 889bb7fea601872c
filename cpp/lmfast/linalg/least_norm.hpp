// The last step of a complete orthogonal decomposition: from any solution to the shortest one.
#pragma once

#include "lmfast/base/types.hpp"

namespace lmfast {

struct NullSpace {
  Matrix vectors;  // in the units that the norm is taken in
  Matrix errors;   // how far rounding may have moved each entry

  // The rows from `fixed` on that take part in a dependency, counted from there.
  [[nodiscard]] Indices involved(Index fixed) const;

  // Moves each column of `solutions` along the null vectors to where its rows from `fixed` on have
  // the least norm. Each entry keeps its relative accuracy, whatever the units.
  void shorten(Matrix& solutions, Index fixed) const;
};

}  // namespace lmfast
