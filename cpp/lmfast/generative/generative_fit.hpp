// What goes into a generative fit, and what comes out.
#pragma once

#include "lmfast/generative/class_summary.hpp"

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
  Matrix dispersion;

  // A linear posterior has the parameters of a softmax model. A quadratic one has the log-density
  // constants[k] − ½·‖((x − meanₖ)·scale)·whiteningₖ‖², with `whitening` shaped like `dispersion`.
  Matrix params;
  Index rank = 0;
  Matrix whitening;
  Vector constants;

  // Where `params` would cancel (a deciding column, a far-off class), the same linear posterior
  // about as few classes r as serve, side by side: the log-odds of every class against r are [1, x
  // − mean_r] times these.
  Matrix local_params;
};

}  // namespace lmfast
