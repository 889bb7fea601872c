// Logistic regression of binary or grouped outcomes: plain, penalised or by Firth's method.
#pragma once

#include "lmfast/fit/fit.hpp"

namespace lmfast {

using LikelihoodFit = Fit;

struct BinomialData {
  ArrayView y;  // 0 or 1; with trials, the number of successes
  ArrayView sample_weight;
  ArrayView offset;
  ArrayView trials;
};

// With trials, the losses are measured from those of a perfect fit, so they are half the deviances.
inline LikelihoodFit fit_logistic(const ArrayView& x, const BinomialData& data,
                                  const LikelihoodOptions& options) {
  const Observations all{x, data.y, data.sample_weight, data.offset, data.trials};
  return fit_model(pose(all, "binomial", options), options);
}

}  // namespace lmfast
