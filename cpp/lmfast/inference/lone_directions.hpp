// Lone directions are changes to the parameters that move the scores of just one cluster or row.
// The fit absorbs that cluster's noise along one, so the residuals say nothing of its variance, and
// a sandwich takes it for 0. A coefficient that changes along one has no robust error.
#pragma once

#include "lmfast/data/design.hpp"

namespace lmfast {

// Returns each as a column v, with ‖Z·v‖ = 1 under the weights as given. Without `cluster`, each
// row is a cluster. The design must be well conditioned, but for exact dependencies.
Matrix lone_directions(const Design& design, const Weights& weights, const ArrayView& cluster);

}  // namespace lmfast
