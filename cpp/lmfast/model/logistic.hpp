// Logistic regression: binary or grouped outcomes, by maximum likelihood or with a ridge.
#pragma once

#include "lmfast/model/likelihood.hpp"

namespace lmfast {

struct BinomialData {
  ArrayView y;  // 0 or 1; with trials, the number of successes
  ArrayView sample_weight;
  ArrayView offset;
  ArrayView trials;
};

struct LogisticFit : LikelihoodFit {
  double deviance = 0;
  double null_deviance = 0;
  Index n_obs = 0;
  Indices separating_columns;
};

LogisticFit fit_logistic(const ArrayView& x, const BinomialData& data,
                         const LikelihoodOptions& options);

}  // namespace lmfast
