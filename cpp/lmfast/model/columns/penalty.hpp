// From a penalty on the columns as given, or as standardised, to one in working coordinates.
#pragma once

#include "lmfast/model/columns/regressors.hpp"
#include "lmfast/solver/quadratic.hpp"

namespace lmfast {

struct Penalty {
  double l1 = 0;
  double l2 = 0;
};

// Columns in sound coordinates, and their weighted deviations there: about the mean if there is an
// intercept, and else about zero. A column that is constant to rounding has the deviation 0.
struct MeasuredColumns {
  // In one pass, as a rule. Throws InvalidInput for values that are not finite.
  MeasuredColumns(const ArrayView& values, const Weights& weights, bool intercept,
                  std::string_view name = "X");

  // From their Gram matrix, which starts with the ones if there is an intercept.
  MeasuredColumns(Standardized standardized, const Matrix& gram, double total_weight,
                  bool intercept);

  Standardized columns;
  Vector deviations;

 private:
  void set_deviations(const Vector& means, const Vector& mean_squares);
};

// The options for a ridge, with `factors` and `standardize` folded into `ridge_units`.
RegressionOptions with_ridge_units(RegressionOptions options, const MeasuredColumns& x);

// The same, measuring the columns only if that is needed.
RegressionOptions with_ridge_units(const RegressionOptions& options, const ArrayView& x,
                                   const Weights& weights);

struct ZeroingPenalty {
  double l1 = 0;  // the least that holds every penalised parameter at zero
  // The same, were each column in the units of the one that varies least.
  double in_least_units = 0;
};

// The penalty on each working parameter of one score. Constant columns are held at zero.
class WorkingPenalty {
 public:
  // The working loss is the given one times weight_scale·response_scale².
  WorkingPenalty(const MeasuredColumns& x, const RegressionOptions& options, double weight_scale,
                 double response_scale = 1);

  [[nodiscard]] ElasticNet operator()(Penalty penalty) const;

  // From the gradient where the penalised parameters are zero.
  [[nodiscard]] ZeroingPenalty zeroing_l1(const Matrix& gradient) const;

  // The least and the greatest l2 worth trying, for a loss of this total curvature by score.
  [[nodiscard]] std::pair<double, double> ridge_range(double curvature) const;

  // A working parameter times this is a coefficient; the intercept has 0.
  [[nodiscard]] const Vector& norm_units() const { return norm_units_; }

 private:
  Vector l1_units_;
  Vector ridge_roots_;
  Vector deviations_;
  Vector spreads_;  // the deviations in the units that the penalty sees
  Vector norm_units_;
};

}  // namespace lmfast
