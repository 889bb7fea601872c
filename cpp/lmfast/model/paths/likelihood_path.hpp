// Lasso, elastic net and ridge paths for classifiers.
#pragma once

#include "lmfast/model/likelihood.hpp"
#include "lmfast/model/paths/path.hpp"

namespace lmfast {

// options.l1 and options.l2 are not used.
std::vector<LikelihoodFit> fit_penalties(const ArrayView& x, const Loss& loss,
                                         const NullModel& null, LikelihoodOptions options,
                                         PenaltyGrid& grid);

// Held-out losses are mean negative log-likelihoods. If the unpenalised columns alone separate the
// classes, there is just one fit, which says so.
Path<LikelihoodFit> likelihood_path(const ArrayView& x, const Loss& loss,
                                    const LikelihoodOptions& options, PenaltyGrid& grid,
                                    const Splits& splits);

}  // namespace lmfast
