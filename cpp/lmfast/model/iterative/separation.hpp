// Whether the maximum-likelihood estimate exists.
//
// A direction v separates if it gives every row's true class a margin mᵢₖ ≥ 0 over every other
// class k. The gradient g then has −g·v = Σ aᵢₖ·mᵢₖ for the misses a of Loss::misses, and so (g·v)²
// ≥ Σ aᵢₖ²·mᵢₖ² = vᵀAv, over any set of rows and classes. If A has full rank, gᵀA⁻¹g < 1 rules out
// every such v. Any Hessian is at most Σ w·m², so a squared decrement below min(w·q²) does too.
#pragma once

#include "lmfast/model/columns/basis.hpp"

namespace lmfast {

// Tries the bound that is free, then a sample of rows, then all rows.
bool estimate_exists(const Basis& basis, const Loss& loss, const SolverSummary& summary);

// Whether separating_direction() would finish in reasonable time.
bool can_search_for_separation(const Basis& basis, const Loss& loss);

// A direction, in standardised coordinates, that misclassifies no row and favours some; or an empty
// matrix. `params` are from a solver that has run until the objective is flat.
Matrix separating_direction(const Basis& basis, const Rounding& rounding, const Loss& loss,
                            const Matrix& params);

}  // namespace lmfast
