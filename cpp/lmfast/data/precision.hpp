#pragma once

#include "lmfast/data/standardizer.hpp"

namespace lmfast {

// Returns for each column the epsilon of the type that its values were once rounded to, whatever
// type holds them; or 0 if they are short enough to be exact, as years and dummies are.
Vector epsilons_by_value(const ArrayView& x, const Weights& weights);

// A quick test on a few values. If it returns false, no column was rounded to float16.
bool may_be_float16(const Sketch& x);

}  // namespace lmfast
