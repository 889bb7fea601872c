// The mean and the covariance of each class, with divisor n, in scaled units x·scale.
#pragma once

#include <functional>

#include "lmfast/data/design.hpp"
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

  // `dispersion` holds p × p covariances or p-vectors of variances side by side, one for each class
  // or one for all. They are those of x·scale, so as to stay in range. An LDA of more columns
  // than rows has fewer than p columns instead: a root S, and lastly d, of the covariance S·Sᵀ +
  // diag(d).
  Vector scale;
  Matrix dispersion;

  // A linear posterior has the parameters of a softmax model. A quadratic one has the log-density
  // constants[k] − ½·‖((x − meanₖ)·scale)·whiteningₖ‖², with `whitening` shaped like `dispersion`.
  Matrix params;
  Index rank = 0;
  Matrix whitening;
  Vector constants;

  // Where `params` would cancel (a deciding column, a far-off class), these restate them about a
  // few reference classes r, side by side: log-odds against r are [1, x − mean_r] times a block.
  Matrix local_params;
};

// The summary and the class priors, which every generative fit starts with.
struct ClassTotals : ClassSummary {
  ClassTotals(const LabelledData& data, Scatter wanted);

  Vector priors;
};

struct ClassGaussians final : ClassTotals {
  ClassGaussians(const LabelledData& data, Scatter wanted);

  [[nodiscard]] Index cols() const { return scale.size(); }

  // Calls use(design, weights) with rows less their classes' means, for one class or, with k < 0,
  // for all. If the rows are gone, a root of their moments stands in for them.
  void with_residuals(Index k, const std::function<void(const Design&, const Weights&)>& use) const;

  // Each mean less that of class `from`, formed without cancelling; 0 where it is only rounding.
  [[nodiscard]] Matrix differences(Index from) const;

  // If the rows are gone, they all count as distinct.
  [[nodiscard]] bool more_distinct_rows_than(Index count) const;

  // Fills in the part of a fit that does not depend on the model.
  [[nodiscard]] GenerativeFit outline(Matrix dispersion) const;

  const LabelledData& data;
  Matrix offsets;    // the means less the shifts; columns by classes, like the next three
  Matrix means;      // in the given units
  Matrix rounding;   // the rounding error of the stored values, as a deviation
  Matrix variances;  // 0 where rounding explains them
  Vector pooled_variances;
  Matrix covariances;  // as `scatter` asks; empty if more columns vary than there are rows

  // The variance to give a column where it has none; 0 if it is the same in every row.
  Vector floors;
};

// A zero variance is replaced by this share of the pooled variance, or of the squared gap between
// classes. That makes a difference between classes worth about 1e8 in log-odds.
inline constexpr double kVarianceFloor = 1e-8;

}  // namespace lmfast
