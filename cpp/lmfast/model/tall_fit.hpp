// Likelihood fits that work on the columns, with a matrix of parameters by parameters.
#pragma once

#include "lmfast/model/likelihood.hpp"

namespace lmfast {

// Chooses coordinates, a start and a solver, then makes sure that the estimate exists.
LikelihoodFit fit_columns(const ArrayView& x, const Loss& loss, const NullModel& null,
                          const LikelihoodOptions& options);

// Plain gradient descent on the columns as given.
LikelihoodFit fit_by_descent(const ArrayView& x, const Loss& loss,
                             const LikelihoodOptions& options);

}  // namespace lmfast
