// The right-hand side that all regressions share: X, the intercept, the weights and the ridge,
// with the working coordinates that a fit runs in. Parameters list the intercept first.
#pragma once

#include <memory>
#include <optional>

#include "lmfast/data/design.hpp"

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
};

inline void require_parameters(const ArrayView& x, const RegressionOptions& options) {
  if (x.cols == 0 && !options.intercept)
    throw InvalidInput("X has no columns and there is no intercept to fit");
}

// What rounding the stored values of a design carry.
struct Rounding {
  Vector epsilons;
  Vector origin;            // working value + origin = stored value · scale
  Index exact_columns = 0;  // leading columns that carry none
};

class Regressors {
 public:
  Regressors(const ArrayView& x, const Weights& weights, const RegressionOptions& options);

  [[nodiscard]] const Standardized& columns() const { return x_; }
  [[nodiscard]] const Weights& weights() const { return weights_; }
  [[nodiscard]] bool intercept() const { return options_.intercept; }
  [[nodiscard]] bool penalized() const { return options_.l2 > 0; }
  [[nodiscard]] double root_l2() const {
    return std::sqrt(options_.l2) * std::sqrt(weights_.scale());
  }
  [[nodiscard]] Index first_slope() const { return Index{options_.intercept}; }
  [[nodiscard]] Index size() const { return first_slope() + x_.values.cols; }

  // By parameter, in working coordinates.
  [[nodiscard]] const Vector& ridge() const { return ridge_; }
  [[nodiscard]] const Rounding& rounding() const { return rounding_; }
  [[nodiscard]] Vector scales() const;

  // Parameters with the same scores, from working coordinates to the given units and back.
  [[nodiscard]] Matrix to_given(Matrix params) const;
  [[nodiscard]] Matrix to_working(Matrix params) const;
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

 private:
  void adopt(Standardizer coordinates);

  Standardized x_;
  std::shared_ptr<const Vector> discounted_;  // what weights_ views, after discount_far_rows()
  Weights weights_;
  bool measured_ = false;
  RegressionOptions options_;
  Vector ridge_;
  Rounding rounding_;
};

// Whether a Gram matrix is in range and, if it starts with the ones, has lost little to centring.
bool well_standardized(const Matrix& gram, bool intercept);

}  // namespace lmfast
