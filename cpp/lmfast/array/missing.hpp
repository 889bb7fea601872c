// A quick scan that tells which columns of a frame have missing values at all.
#pragma once

#include "lmfast/array/array_view.hpp"

namespace lmfast {

// Returns the indices of the arrays with a NaN. All must be float64 or float32, and equally long.
Indices with_nan(const std::vector<ArrayView>& arrays);

}  // namespace lmfast
