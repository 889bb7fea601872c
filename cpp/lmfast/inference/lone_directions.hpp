// Changes to the parameters that move the scores of just one cluster, or of just one row.
//
// The fit absorbs that cluster's noise along such a direction, so the residuals say nothing of its
// variance, and a sandwich takes it for 0. A coefficient that changes along one has no robust
// error.
#pragma once

#include "lmfast/data/design.hpp"

namespace lmfast {

// A column v for each, with ‖Z·v‖ = 1 under the weights as given. Without `cluster`, each row is
// one. The design must be well conditioned, but for exact dependencies.
Matrix lone_directions(const Design& design, const Weights& weights, const ArrayView& cluster);

}  // namespace lmfast
