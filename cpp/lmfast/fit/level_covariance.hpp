// The errors of the levels of one factor that was eliminated, but that keeps its terms.
#pragma once

#include "lmfast/fit/absorbed.hpp"

namespace lmfast {

// `params` list the slopes and then the effects. The slopes have this rank and this covariance.
LevelCovariance level_covariance(const Problem& problem, const Within& within, const Matrix& params,
                                 Index rank, const Covariance& covariance);

}  // namespace lmfast
