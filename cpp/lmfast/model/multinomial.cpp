#include "lmfast/model/multinomial.hpp"

#include "lmfast/loss/softmax.hpp"

namespace lmfast {

LikelihoodFit fit_multinomial(const ArrayView& x, const ArrayView& y, Index classes,
                              const ArrayView& sample_weight, const LikelihoodOptions& options) {
  const Weights weights = check_regression(x, y, sample_weight, options);
  const SoftmaxLoss loss(y, weights, classes);
  return fit_classifier(x, loss, null_model(loss, options.intercept), options);
}

}  // namespace lmfast
