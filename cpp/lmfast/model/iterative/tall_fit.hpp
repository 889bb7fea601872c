// Likelihood fits that work on the columns, with a matrix of parameters by parameters.
#pragma once

#include "lmfast/model/iterative/penalized_loss.hpp"
#include "lmfast/model/likelihood.hpp"

namespace lmfast {

// Chooses coordinates, a start and a solver, then makes sure that the estimate exists.
LikelihoodFit fit_columns(const ArrayView& x, const Loss& loss, const NullModel& null,
                          const LikelihoodOptions& options);

// The history and the loss, in the units of the weights as given.
LikelihoodFit report_solver(SolverSummary summary, const PenalizedLoss& objective,
                            const Weights& weights);

}  // namespace lmfast
