#pragma once

#include "lmfast/fit/report.hpp"
#include "lmfast/fit/solve.hpp"

namespace lmfast {

Fit fit_model(const Problem& problem, const SolverOptions& options = {}, Shared shared = {});

}  // namespace lmfast
