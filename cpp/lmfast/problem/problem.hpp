// What is to be minimised. It is checked once, by pose(), and never changed.
#pragma once

#include "lmfast/family/family.hpp"
#include "lmfast/problem/options.hpp"
#include "lmfast/solver/elastic_net.hpp"

namespace lmfast {

// Σ factorⱼ·(l1·|uⱼ·βⱼ| + ½·l2·(uⱼ·βⱼ)²) on the coefficients β as given. Each unit uⱼ is 1, or with
// `standardize` the deviation of column j. Outside any bounds, the penalty is infinite.
struct Penalty {
  double l1 = 0;
  double l2 = 0;
  Vector factors;  // empty for ones
  bool standardize = false;
  Vector deviations;  // for `standardize`, once measured_ridge() has found them
  bool firth = false;
  Vector lower;  // Both are empty if nothing is bounded.
  Vector upper;

  [[nodiscard]] bool any() const { return l1 > 0 || l2 > 0; }
  [[nodiscard]] bool bounded() const { return lower.size() > 0; }
  // Whether it is not smooth, so that coefficients can sit exactly on zero or on a bound.
  [[nodiscard]] bool has_kinks() const { return l1 > 0 || bounded(); }
  [[nodiscard]] bool spares(Index column) const {
    return !any() || (factors.size() > 0 && factors[column] == 0);
  }
  [[nodiscard]] Interval bounds(Index column) const {
    return bounded() ? Interval{lower[column], upper[column]} : Interval{};
  }

  [[nodiscard]] Penalty times(double strength) const {
    return {strength * l1, strength * l2, factors, standardize, deviations, firth, lower, upper};
  }

  // The ridge is ½·l2·‖ridge_units() ∘ β‖². An empty result stands for ones.
  [[nodiscard]] Vector ridge_units() const {
    if (deviations.size() == 0) return factors.cwiseSqrt();
    return factors.size() == 0 ? deviations : factors.cwiseSqrt().cwiseProduct(deviations);
  }
};

class Effects;

struct Problem {
  const ArrayView x;
  const std::shared_ptr<const Family> family;  // It holds y, the weights and the offset.
  const bool intercept = true;
  const Penalty penalty;
  const CovarianceOptions covariance;  // never Errors::automatic
  // If this is set, there is no intercept, and parameters list the levels' effects after the
  // slopes.
  Effects* const effects = nullptr;

  [[nodiscard]] const Weights& weights() const { return family->weights(); }
  // The number of parameters of one score. They list the intercept first.
  [[nodiscard]] Index size() const { return Index{intercept} + x.cols; }

  [[nodiscard]] Problem with(Penalty other) const {
    return {x, family, intercept, std::move(other), covariance, effects};
  }
  [[nodiscard]] Problem with(std::shared_ptr<const Family> other) const {
    return {x, std::move(other), intercept, penalty, covariance, effects};
  }
};

// Refuses data whose shapes leave nothing to fit, or do not match.
void check_shapes(const Observations& data, bool intercept);

// Checks the data, and the options against each other. Passes check the values as they read them.
Problem pose(const Observations& data, std::string_view family, const RegressionOptions& options);

// Checks only the options, for data that are already checked.
Problem pose(const ArrayView& x, std::shared_ptr<const Family> family,
             const RegressionOptions& options);

}  // namespace lmfast
