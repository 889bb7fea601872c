// The right-hand side that all regressions share: X, the intercept, the weights and the ridge,
// with the working coordinates that a fit runs in. Parameters list the intercept first.
#pragma once

#include "lmfast/problem/problem.hpp"
#include "lmfast/problem/rounding.hpp"

namespace lmfast {

class Regressors {
 public:
  // Only the ridge of the penalty is used.
  explicit Regressors(const Problem& problem)
      : Regressors(problem.x, problem.weights(), problem.intercept, problem.penalty) {}
  Regressors(const ArrayView& x, const Weights& weights, bool intercept,
             const Penalty& penalty = {})
      : Regressors({x, Standardizer::guess(x, weights, intercept)}, weights, intercept, penalty) {}
  Regressors(Standardized x, const Weights& weights, bool intercept, const Penalty& penalty);

  [[nodiscard]] const Standardized& columns() const { return x_; }
  [[nodiscard]] InputDesign design() const { return {intercept_, x_}; }
  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] bool intercept() const { return intercept_; }
  [[nodiscard]] bool penalized() const { return l2_ > 0; }
  [[nodiscard]] Index first_slope() const { return Index{intercept_}; }
  [[nodiscard]] Index size() const { return first_slope() + x_.values.cols; }

  // These three have an entry for each parameter, in working coordinates.
  [[nodiscard]] const Vector& ridge() const { return ridge_; }
  [[nodiscard]] const Rounding& rounding() const { return rounding_; }
  [[nodiscard]] Vector scales() const;

  // The ridge is ½·‖penalty_roots() ∘ coef‖² in the given units, for the working weights.
  [[nodiscard]] Vector penalty_roots() const;
  // Returns NullSpace::units such that the least norm is also the least penalty.
  [[nodiscard]] Vector norm_units() const;

  [[nodiscard]] Matrix to_given(const Matrix& at) const { return x_.coordinates.to_given(at); }
  [[nodiscard]] Matrix to_working(const Matrix& at) const { return x_.coordinates.to_working(at); }
  [[nodiscard]] Matrix gradient_as_given(const Matrix& gradient) const;

  // Returns the Gram matrix plus the ridge, with any targets last. If it shows badly guessed
  // coordinates, they are measured and it is retaken. Throws InvalidInput for NaN or infinity.
  Matrix settle_gram(Standardized* targets = nullptr);

  // Nine rows say nothing of the size of a column that is mostly constant. This rescales any column
  // whose size is far from 1, here and in `gram`, whose rows have this total weight.
  void rescale_by(Matrix& gram, double total_weight);

  // If a Gram matrix from settle_gram() hints at far-out rows and there are some, this downweights
  // them in weights() and returns true. The result serves for finding rank and coordinates.
  bool downweight_far_rows(const ConstMatrixRef& gram);

  // Judges the rounding from the values, once, if it could matter to a Gram matrix of this
  // condition whose rows have this total weight. Returns whether it changed.
  bool reconsider_rounding(const ConstMatrixRef& gram, double total_weight, double condition);

 private:
  void adopt(Standardizer coordinates);

  Standardized x_;
  std::optional<DerivedWeights> downweighted_;  // what weights_ views, after downweight_far_rows()
  Weights weights_;
  bool measured_ = false;
  bool judged_ = false;
  bool intercept_;
  double l2_;
  Vector ridge_units_;
  Vector ridge_;
  Rounding rounding_;
};

// The epsilons that a fit to all the rows would use, for fits to a few of them at a time.
Vector judged_epsilons(const ArrayView& x, const Weights& weights, bool intercept);

inline Standardized standardized_targets(const Problem& problem) {
  const ArrayView& y = problem.family->y();
  return {y, Standardizer::guess(y, problem.weights(), problem.intercept)};
}

}  // namespace lmfast
