// Estimates the negative binomial's θ along with the coefficients. The two are orthogonal in
// Fisher's information, so fitting each in turn converges in a few rounds (Lawless, 1987).
#pragma once

#include "lmfast/fit/report.hpp"

namespace lmfast {

// Returns the family of these counts for a θ, with its likelihood. An infinite θ gives Poisson's.
std::shared_ptr<const Family> with_theta(const Family& counts, double theta);

// The fit's `shape` is θ, which is infinite if the counts are no more dispersed than Poisson's.
Fit fit_with_theta(const Problem& problem, const SolverOptions& options, double first_theta = 1);

}  // namespace lmfast
