#pragma once

#include "lmfast/fit/report.hpp"
#include "lmfast/fit/solve.hpp"

namespace lmfast {

Fit fit_model(const Problem& problem, const SolverOptions& options = {}, Shared shared = {});

// If the columns that a penalty leaves free separate the classes, no strength of it helps.
std::optional<SeparationReport> unpenalized_separation(const Problem& problem);

}  // namespace lmfast
