// How finely each column was rounded, as its values show it.
#pragma once

#include "lmfast/data/standardizer.hpp"

namespace lmfast {

// For each column, the epsilon of the type that its values were rounded to, whatever type holds
// them now; or 0 if they are short enough to be exact, as years and dummies are. Few columns need
// to be read to the end.
Vector epsilons_by_value(const ArrayView& x, const Weights& weights);

// Whether some column could have been rounded to float16. If not, it certainly was not.
bool may_be_float16(const Sketch& x);

}  // namespace lmfast
