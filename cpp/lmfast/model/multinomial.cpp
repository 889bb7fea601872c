#include "lmfast/model/multinomial.hpp"

#include "lmfast/loss/softmax.hpp"

namespace lmfast {

LikelihoodFit fit_multinomial(const ArrayView& x, const ArrayView& y, Index classes,
                              const ArrayView& sample_weight, const LikelihoodOptions& options) {
  require_parameters(x, options);
  require_rows(y, "y", x.rows);
  const Weights weights(x.rows, sample_weight);
  weights.require_positive();
  const SoftmaxLoss loss(y, weights, classes);
  return fit_classifier(x, loss, null_model(loss, options.intercept), options);
}

}  // namespace lmfast
