// Products of an array and one vector, straight from the caller's memory. They do too little
// arithmetic to pay for packing, so what matters is to keep memory busy: each reads several distant
// streams at once, and between them the two products fetch the block that comes next.
#pragma once

#include "lmfast/data/design.hpp"

namespace lmfast::in_place {

// Whether the rows or the columns are contiguous, and long enough.
bool suits(const ArrayView& x);

// out += Z·coef
void add_product(const Standardized& z, RowRange rows, const double* coef, double* out);

// out += Zᵀ·values
void add_cross(const Standardized& z, RowRange rows, const double* values, double* out);

}  // namespace lmfast::in_place
