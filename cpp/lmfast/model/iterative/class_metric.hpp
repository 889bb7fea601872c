// Metrics that treat each class on its own. They need one p × p matrix or vector for each class
// where the Hessian needs one for each pair, and at the null model they can be exact.
#pragma once

#include "lmfast/model/iterative/penalized_loss.hpp"

namespace lmfast {

// From each class's own block of the Hessian, side by side and without the ridge.
Metric block_metric(const Matrix& blocks, const SmoothLoss& loss, const Ridge& ridge);

// The Hessian at the null model, from the columns' Gram matrix.
Metric gram_metric(const Design& design, const Loss& loss, const Ridge& ridge, bool from_sample);

// The same, as if the (centred) columns were uncorrelated.
Metric diagonal_metric(const Design& design, const Loss& loss, const Ridge& ridge, bool intercept,
                       bool from_sample);

}  // namespace lmfast
