// A factor of many levels that keeps its terms, and is eliminated as an absorbed one is.
#pragma once

#include "lmfast/data/factors.hpp"
#include "lmfast/fit/report.hpp"

namespace lmfast {

// Fits a model in which the columns of a sparse X from `first` on are the indicators of one factor,
// without its first level if there is an intercept.
// The result is that of fit_model(), but the factor is eliminated wherever that is quicker.
Fit fit_with_factor(const Observations& data, const Factors& factor, Index first,
                    std::string_view family, const RegressionOptions& options,
                    const SolverOptions& solver);

}  // namespace lmfast
