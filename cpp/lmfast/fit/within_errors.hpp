// What the covariance of a fit to the within transformation still lacks.
#pragma once

#include "lmfast/fit/absorbed.hpp"

namespace lmfast {

// Adds the directions that rest on one cluster or row before the transformation spreads them out,
// and the errors of the levels if those are terms. `params` list the slopes and then the effects.
void complete_errors(const Problem& problem, const Within& within, const Matrix& params,
                     Solution& found);

}  // namespace lmfast
