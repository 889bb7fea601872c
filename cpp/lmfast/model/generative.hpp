// Classifiers that model each class's rows, and find the posterior by Bayes' rule.
#pragma once

#include "lmfast/model/classes/class_summary.hpp"

namespace lmfast {

struct LabelledData {
  ArrayView x;
  ArrayView y;  // class indices
  Index classes = 0;
  ArrayView sample_weight;
  Vector priors;  // or empty, for the classes' shares of the weight

  // If set, the rows are not summarised again, and need not be given at all. Without them, a nearly
  // singular covariance has only the digits of its moments.
  const ClassSummary* summary = nullptr;
};

struct GenerativeFit {
  Vector priors;
  Matrix means;  // columns by classes
  Index n_obs = 0;

  // Of x·scale, so as to stay in range: p × p matrices or p-vectors of variances, side by side.
  // There is one for each class, or one for all.
  Vector scale;
  Matrix spread;

  // A linear posterior has the parameters of a softmax model. A quadratic one has the log-density
  // constants[k] − ½·‖((x − meanₖ)·scale)·whiteningₖ‖², with `whitening` shaped like `spread`.
  Matrix params;
  Index rank = 0;
  Matrix whitening;
  Vector constants;

  // Where `params` would cancel (a deciding column, a far-off class), the same linear posterior
  // about as few classes r as serve, side by side: the log-odds of every class against r are [1, x
  // − mean_r] times these.
  Matrix local_params;
};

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
