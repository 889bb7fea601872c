// Preconditioners that treat each class on its own. They need one p × p matrix or vector for each
// class where the Hessian needs one for each pair, and at the null model they can be exact.
#pragma once

#include "lmfast/method/penalized_loss.hpp"

namespace lmfast {

// Factors each class's own block of the Hessian. `blocks` has them side by side, without the ridge.
Preconditioner block_preconditioner(const Matrix& blocks, const Loss& loss, const Ridge& ridge);

// Approximates the Hessian at the null model, from the columns' Gram matrix.
Preconditioner gram_preconditioner(const Design& design, const Family& family, const Ridge& ridge,
                                   bool from_sample);

// Approximates the Hessian at the null model as if the (centred) columns were uncorrelated.
Preconditioner diagonal_preconditioner(const Design& design, const Family& family,
                                       const Ridge& ridge, bool intercept, bool from_sample);

}  // namespace lmfast
