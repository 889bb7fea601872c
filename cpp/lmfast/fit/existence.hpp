// Whether a fit that is restrained only in part has an estimate. Its solver cannot tell.
#pragma once

#include "lmfast/fit/report.hpp"

namespace lmfast {

// If the columns that neither a penalty nor a bound holds are separated, no strength of it helps.
std::optional<SeparationReport> unpenalized_separation(const Problem& problem);

// Whether some column is held by nothing but a bound, so that only a fit can tell if it runs off.
bool may_separate_within_bounds(const Problem& problem);

// Decides that from the fit's parameters. If a bound stands in the way of a separating direction,
// the optimum is on it, though the loss went flat earlier; the parameters are then moved there.
std::optional<SeparationReport> separation_within_bounds(const Problem& problem, Matrix& params);

}  // namespace lmfast
