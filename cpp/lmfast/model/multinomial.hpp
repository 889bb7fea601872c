// Softmax regression, by maximum likelihood or with a ridge on every class's coefficients.
#pragma once

#include "lmfast/model/logistic.hpp"

namespace lmfast {

// `y` holds class indices, and every class needs some weight. Parameters are contrasts to class 0.
inline LikelihoodFit fit_multinomial(const ArrayView& x, const ArrayView& y, Index classes,
                                     const ArrayView& sample_weight,
                                     const LikelihoodOptions& options) {
  return fit_model(pose({x, y, sample_weight, {}, {}, classes}, "softmax", options), options);
}

}  // namespace lmfast
