// Whether the maximum-likelihood estimate exists.
//
// Along a separating direction v every margin mᵢ is at least 0, and the gradient g has
// −g·v = Σ aᵢ·mᵢ, where aᵢ = wᵢ·qᵢ is row i's weighted chance of a miss. So (g·v)² ≥ Σ aᵢ²·mᵢ² over
// any set of rows. If those rows have full rank, with A = Σ aᵢ²·zᵢ·zᵢᵀ, then gᵀA⁻¹g < 1 rules out
// every such v. Any Hessian is at most ZᵀWZ / 4, so a squared decrement below 4·min(w·q²) does too.
#pragma once

#include "lmfast/model/basis.hpp"

namespace lmfast {

// Tries the bound that is free, then a sample of rows, then all rows.
bool estimate_exists(const Basis& basis, const Loss& loss, const SolverSummary& summary);

// A direction, in standardised coordinates, that misclassifies no row and favours some; or an empty
// matrix. `params` are from a solver that has run until the objective is flat.
Matrix separating_direction(const Basis& basis, const Rounding& rounding, const Loss& loss,
                            const Matrix& params);

// The columns to blame: those that separate the classes alone, if any do, or else those that
// `slopes` uses. `side` is +1 or −1 for a row's class, 0 for both, and NaN to leave the row out.
Indices separating_columns(const ArrayView& x, bool intercept, const Vector& side,
                           const Vector& slopes);

}  // namespace lmfast
