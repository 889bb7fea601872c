// Classifiers that model each class's rows, and find the posterior by Bayes' rule.
#pragma once

#include "lmfast/generative/class_gaussians.hpp"

namespace lmfast {

// `shrinkage` moves each covariance that share of the way to its mean variance times the identity.
// `to_identity` then moves it that share of the way to the identity itself. Columns that are the
// same in every row have a part in that mean only with `count_constants`.
GenerativeFit fit_lda(const LabelledData& data, double shrinkage, bool count_constants = false);
GenerativeFit fit_qda(const LabelledData& data, double shrinkage, double to_identity = 0,
                      bool count_constants = false);

// `smoothing` times the largest variance of any column is added to every variance.
GenerativeFit fit_gaussian_nb(const LabelledData& data, bool shared_variance, double smoothing = 0);

// The posterior is linear in the indicators x > 0. `alpha` is added to each count.
GenerativeFit fit_bernoulli_nb(const LabelledData& data, double alpha,
                               bool count_constants = false);

}  // namespace lmfast
