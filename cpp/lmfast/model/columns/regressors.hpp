// The right-hand side that all regressions share: X, the intercept, the weights and the ridge,
// with the working coordinates that a fit runs in. Parameters list the intercept first.
#pragma once

#include <optional>

#include "lmfast/data/design.hpp"
#include "lmfast/model/columns/rounding.hpp"

namespace lmfast {

// Up to this many values, another pass for accuracy is nearly free.
inline constexpr Index kFewValues = 16384;

// `automatic` is the classical covariance, unless there are more columns than rows.
enum class Errors : std::uint8_t { none, automatic, classical, hc0, hc1, hc2, hc3 };

struct CovarianceOptions {
  Errors errors = Errors::none;
  ArrayView cluster;  // whole numbers from 0, for hc0 or hc1; or empty

  [[nodiscard]] bool wanted() const { return errors != Errors::none; }
  [[nodiscard]] bool insisted() const { return errors > Errors::automatic; }
  [[nodiscard]] bool robust() const { return errors > Errors::classical; }
};

struct RegressionOptions {
  bool intercept = true;
  double l2 = 0;
  CovarianceOptions covariance;
  double l1 = 0;
  Vector factors;            // scale both penalties, by column; empty for ones
  bool standardize = false;  // the penalties are on each coefficient times its column's deviation

  // The ridge is on each coefficient times this. Set by with_ridge_units(); empty for ones.
  Vector ridge_units;
};

// Refuses data that leave nothing to fit or whose rows do not match, and returns the weights.
Weights check_regression(const ArrayView& x, const ArrayView& y, const ArrayView& sample_weight,
                         const RegressionOptions& options);

// The `params` of several fits.
template <class Fits>
Matrix side_by_side(const Fits& fits) {
  const Index width = fits.front().params.cols();
  Matrix all(fits.front().params.rows(), width * count_of(fits));
  for (Index k = 0; k < count_of(fits); ++k) all.middleCols(k * width, width) = fits[k].params;
  return all;
}

class Regressors {
 public:
  Regressors(const ArrayView& x, const Weights& weights, const RegressionOptions& options);
  Regressors(Standardized x, const Weights& weights, const RegressionOptions& options);

  [[nodiscard]] const Standardized& columns() const { return x_; }
  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] bool intercept() const { return options_.intercept; }
  [[nodiscard]] bool penalized() const { return options_.l2 > 0; }
  [[nodiscard]] Index first_slope() const { return Index{options_.intercept}; }
  [[nodiscard]] Index size() const { return first_slope() + x_.values.cols; }

  // By parameter, in working coordinates.
  [[nodiscard]] const Vector& ridge() const { return ridge_; }
  [[nodiscard]] const Rounding& rounding() const { return rounding_; }
  [[nodiscard]] Vector scales() const;

  // The ridge is ½·‖penalty_roots() ∘ coef‖² in the given units, for the working weights.
  [[nodiscard]] Vector penalty_roots() const;
  // Those of NullSpace, in which the least norm is also the least penalty.
  [[nodiscard]] Vector norm_units() const;

  [[nodiscard]] Matrix to_given(Matrix params) const {
    return x_.coordinates.to_given(std::move(params));
  }
  [[nodiscard]] Matrix to_working(Matrix params) const {
    return x_.coordinates.to_working(std::move(params));
  }
  [[nodiscard]] Matrix gradient_as_given(const Matrix& gradient) const;

  // Their Gram matrix with the ridge added, and with the targets as last columns if there are any.
  // If it shows that the coordinates were guessed badly, they are measured and it is taken again.
  // Throws InvalidInput for values that are not finite.
  Matrix settle_gram(Standardized* targets = nullptr);

  // Nine rows say nothing of the size of a column that is mostly constant. This brings any column
  // that is far from a size of 1 near it, in `gram` too, whose rows have this total weight.
  void rescale_by(Matrix& gram, double total_weight);

  // If a Gram matrix from settle_gram() hints at far-out rows and there are some, this discounts
  // them in weights() and returns true. The result serves for finding rank and coordinates.
  bool discount_far_rows(const Matrix& gram);

  // Judges the rounding from the values, once, if it could matter to a Gram matrix of this
  // condition whose rows have this total weight. Returns whether it changed.
  bool reconsider_rounding(const Matrix& gram, double total_weight, double condition);

 private:
  void adopt(Standardizer coordinates);

  Standardized x_;
  std::optional<DerivedWeights> discounted_;  // what weights_ views, after discount_far_rows()
  Weights weights_;
  bool measured_ = false;
  bool judged_ = false;
  RegressionOptions options_;
  Vector ridge_;
  Rounding rounding_;
};

// The epsilons that a fit to all the rows would use, for fits to a few of them at a time.
Vector judged_epsilons(const ArrayView& x, const Weights& weights, bool intercept);

[[noreturn]] inline void refuse_overflow() {
  throw InvalidInput("the values in a column of X or y span more than float64 can hold");
}

// Whether a column's weighted sum of squares is in range, and would lose little to centring.
inline bool well_standardized(double total_weight, double sum, double squares) {
  return squares > 1e-60 && squares < 1e60 &&
         (sum == 0 || square(sum) <= 0.99 * total_weight * squares);
}

// The same for each column of a Gram matrix, which starts with the ones if there is an intercept.
bool well_standardized(const Matrix& gram, bool intercept);

}  // namespace lmfast
