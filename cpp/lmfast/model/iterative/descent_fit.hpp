// Likelihood fits by plain gradient descent, on the columns as given.
#pragma once

#include "lmfast/model/likelihood.hpp"

namespace lmfast {

LikelihoodFit fit_by_descent(const ArrayView& x, const Loss& loss,
                             const LikelihoodOptions& options);

}  // namespace lmfast
