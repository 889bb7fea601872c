// Regression with absorbed fixed effects, from the caller's rows to the effects of their levels.
#pragma once

#include "lmfast/data/factors.hpp"
#include "lmfast/fit/report.hpp"

namespace lmfast {

struct FixedEffectsFit {
  Fit fit;            // It has no intercept, and its `rank` is that of the slopes.
  Matrix effects;     // a row for each target and a column for each level; NaN if it was removed
  Vector marks;       // those of Connections
  Index rank = 0;     // of the effects
  Index removed = 0;  // rows that the effects fit perfectly, which say nothing of the slopes
};

// The conventions are those of fixest (Bergé, 2018).
FixedEffectsFit fit_fixed_effects(const Observations& data, const Factors& factors,
                                  std::string_view family, const RegressionOptions& options,
                                  const SolverOptions& solver);

}  // namespace lmfast
