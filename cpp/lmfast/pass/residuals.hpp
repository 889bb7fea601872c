// The pass behind iterative refinement: residuals and their moments in double-double arithmetic.
#pragma once

#include "lmfast/data/block.hpp"

namespace lmfast {

struct ResidualMoments {
  Matrix cross;    // (Z − 1·originᵀ)ᵀ·W·E, rounded only at the end
  Vector squares;  // the diagonal of EᵀWE
};

// The design is [Z, Y], and E = Y − Z·(coef + coef_low). It must be unshifted, since subtracting
// rounds. `origin` is applied to the exact sums instead; if it is not zero, Z starts with the ones.
ResidualMoments residual_moments(const Design& design, const Weights& weights, const Matrix& coef,
                                 const Matrix& coef_low, const Vector& origin);

}  // namespace lmfast
