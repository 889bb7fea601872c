// Passes that give a number for each row: leverages and the variances of predictions.
#pragma once

#include "lmfast/pass/gram.hpp"

namespace lmfast {

// Returns ‖middleᵀ·q‖² for q = rootᵀ·z, or NaN if it is below floor·‖q‖². An empty `middle` is I.
Vector quadratic_forms(const Design& design, const Matrix& root, const Matrix& middle = {},
                       double floor = 0);

// Writes NaN for each row where |z·null| exceeds |z|·slack in some column.
void blank_rows_outside(const Design& design, const Matrix& null, const Matrix& slack,
                        Vector& values);

}  // namespace lmfast
