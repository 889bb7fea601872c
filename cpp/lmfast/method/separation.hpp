// Whether the maximum-likelihood estimate exists (Albert and Anderson, 1984).
//
// A direction v separates if it gives every row's true class a margin mᵢₖ ≥ 0 over every other
// class k. The gradient g then has −g·v = Σ aᵢₖ·mᵢₖ for the misses a of Classifier::write_misses,
// and so (g·v)² ≥ Σ aᵢₖ²·mᵢₖ² = vᵀAv, over any set of rows and classes. If A has full rank,
// gᵀA⁻¹g < 1 rules out every such v. Any Hessian is at most Σ w·m², so a squared decrement below
// min(w·q²), for the probabilities q of wrong classes, does too.
#pragma once

#include "lmfast/family/classifier.hpp"
#include "lmfast/problem/reparameterization.hpp"
#include "lmfast/solver/objective.hpp"

namespace lmfast {

// Returns a classifier that is separated by the same directions as a family that has edges. It must
// not outlive that family.
std::shared_ptr<const Classifier> as_classes(const std::shared_ptr<const Family>& family);

// Tries the free bound on the decrement, and then the bound from A on a sample and on all rows.
bool estimate_exists(const Reparameterization& basis, const Family& family,
                     const SolverSummary& summary);

// A direction, in standardised coordinates, that misclassifies no row and favours some; or an empty
// matrix. `params` are from a solver that has run until the objective is flat.
Matrix separating_direction(const Reparameterization& basis, const Rounding& rounding,
                            const Classifier& family, const Matrix& params);

}  // namespace lmfast
