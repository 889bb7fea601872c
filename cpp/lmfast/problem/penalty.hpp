// Converts a penalty on the given or standardised columns to one in working coordinates.
#pragma once

#include "lmfast/problem/regressors.hpp"
#include "lmfast/solver/elastic_net.hpp"

namespace lmfast {

// Columns in sound coordinates, and their weighted deviations there: about the mean if there is an
// intercept, and else about zero. A column that is constant to rounding has the deviation 0.
struct MeasuredColumns {
  // This usually takes one pass. Throws InvalidInput for values that are not finite.
  MeasuredColumns(const ArrayView& values, const Weights& weights, bool intercept,
                  std::string_view name = "X");

  // Reads the deviations from a Gram matrix, which starts with the ones if there is an intercept.
  MeasuredColumns(Standardized standardized, const Matrix& gram, double total_weight,
                  bool intercept);

  Standardized columns;
  Vector deviations;
  Vector spreads;  // the same, whether or not rounding could explain them

 private:
  void set_deviations(const Vector& means, const Vector& mean_squares);
};

// Returns the penalty with its `deviations` filled in, if `standardize` calls for them.
Penalty measured_ridge(Penalty penalty, const MeasuredColumns& x);

struct ZeroingPenalty {
  double strength = 0;  // the least that holds every penalised parameter at zero
  // What `strength` would be if every column had the units of the one that varies least.
  double in_least_units = 0;
};

// The penalty on each working parameter of one score. Constant columns are held at zero, or as
// near to it as their bounds allow.
class WorkingPenalty {
 public:
  // The working loss is the given one times the scale of the weights and response_scale².
  WorkingPenalty(const Problem& problem, const MeasuredColumns& x, double response_scale = 1);

  // The problem's penalty times `strength`. An infinite one holds every penalised parameter at 0.
  [[nodiscard]] ElasticNet operator()(double strength) const;

  // Finds where a lasso path starts, from the gradient with the penalised parameters at zero.
  [[nodiscard]] ZeroingPenalty zeroing_l1(const Matrix& gradient) const;

  // The least and the greatest l2 worth trying, for a loss of this total curvature by score.
  [[nodiscard]] std::pair<double, double> ridge_range(double curvature) const;

  // A working parameter times this is a coefficient; the intercept has 0.
  [[nodiscard]] const Vector& norm_units() const { return norm_units_; }

 private:
  double l1_;
  double l2_;
  Vector l1_units_;
  Vector ridge_roots_;
  Vector deviations_;
  Vector penalized_deviations_;  // the deviations in the units that the penalty sees
  Vector norm_units_;
  Vector lower_;  // Both are empty if nothing is bounded.
  Vector upper_;
};

// The falling strengths by which a path multiplies its problem's penalty.
class PenaltyGrid {
 public:
  // Either `strengths` are given, or the first method chooses `count` of them.
  explicit PenaltyGrid(std::vector<double> strengths = {1}, Index count = 0,
                       std::optional<double> min_ratio = {})
      : strengths_(std::move(strengths)), count_(count), min_ratio_(min_ratio) {}

  [[nodiscard]] bool chosen() const { return !strengths_.empty(); }
  [[nodiscard]] Index size() const { return chosen() ? count_of(strengths_) : count_; }
  [[nodiscard]] const std::vector<double>& strengths() const { return strengths_; }

  [[nodiscard]] PenaltyGrid from(Index first, double factor = 1) const;

  // A grid that chooses only its first strength, and then one that goes on from there.
  [[nodiscard]] PenaltyGrid only_first() const { return PenaltyGrid({}, 1, min_ratio_); }
  void continue_from(const PenaltyGrid& first) { space_out(first.strengths_[0], first.least_); }

  void choose_for_lasso(ZeroingPenalty zeroing, const Problem& problem);
  void choose_for_ridge(const WorkingPenalty& penalty, const Family& family);

  // Called after each fit, from any thread.
  std::function<void()> tick = [] {};

 private:
  void space_out(double greatest, double least);

  std::vector<double> strengths_;
  Index count_;
  std::optional<double> min_ratio_;
  double least_ = 0;  // where a chosen grid ends, if it has several strengths
};

}  // namespace lmfast
