// How finely each column was rounded, as its values show it.
#pragma once

#include "lmfast/data/weights.hpp"

namespace lmfast {

// For each column, float32's epsilon if its values were rounded to float32, whatever type holds
// them now; 0 if they are short enough to be exact in float32, as years and dummies are; and
// float64's epsilon otherwise. Few columns need to be read to the end.
Vector epsilons_by_value(const ArrayView& x, const Weights& weights);

}  // namespace lmfast
