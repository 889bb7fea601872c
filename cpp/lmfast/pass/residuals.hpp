// The passes behind iterative refinement: residuals and their moments in double-double arithmetic.
#pragma once

#include "lmfast/pass/gram.hpp"

namespace lmfast {

// Gives (Z − 1·originᵀ)ᵀ·W·E for E = Y − Z·(coef + coef_low), rounded only at the end. The design
// [Z, Y] must be unshifted, since subtracting rounds. `origin` is applied to the exact sums
// instead; if it is not zero, Z starts with the ones. `coef` has a column for each of `targets`.
Images residual_moments(const Design& design, const Weights& weights, const Indices& targets,
                        const Matrix& coef, const Matrix& coef_low, const Vector& origin);

// The `wanted` columns of the Gram matrix of Z·transform, for an upper triangle with ones on its
// diagonal. Each value of that product is rounded just once, however much its terms cancel.
Matrix transformed_gram(const Design& design, const Weights& weights, const Matrix& transform,
                        const Indices& wanted);

}  // namespace lmfast
