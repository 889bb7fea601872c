// Turns a Solution into a Fit by adding the statistics, in the units of the weights as given.
#pragma once

#include "lmfast/method/separation_report.hpp"
#include "lmfast/method/solution.hpp"
#include "lmfast/problem/problem.hpp"

namespace lmfast {

struct ResidualStatistics {
  double sse = 0;  // Σ w·residual²
  double r2 = 0;   // uncentred without an intercept
  double log_likelihood = 0;
  double sigma = 0;         // meaningless with a penalty
  double r2_within = kNaN;  // net of any absorbed effects
  double f_statistic = 0;   // tests all the slopes; meaningless with a penalty
};

struct Fit : Solution {
  Index n_obs = 0;
  // The penalties and the errors that were used, after the rules on options were applied.
  double l1 = 0;
  double l2 = 0;
  Errors errors = Errors::none;
  bool bounded = false;
  // Least squares has these for each target.
  std::vector<ResidualStatistics> targets;
  // Any other family has these. Its `loss` and `null_loss` are half the deviances.
  double log_likelihood = 0;
  double null_loss = 0;
  double shape = kNaN;
  double shape_error = kNaN;  // its standard error, if it was estimated
  SeparationReport separation;
};

class Report {
 public:
  Report(const Problem& problem, const NullModel& null)
      : problem_(problem),
        null_loss_(null.loss),
        log_weights_(problem.family->is_least_squares() ? problem.weights().log_product() : 0) {}

  // The solution is for the penalty times `strength`.
  Fit operator()(Solution solution, double strength = 1) const;

  // Half the null deviance.
  [[nodiscard]] double null_loss() const { return half_deviance(null_loss_); }

 private:
  [[nodiscard]] double half_deviance(double loss) const;
  [[nodiscard]] ResidualStatistics statistics(const SumsOfSquares& sums) const;

  const Problem& problem_;
  double null_loss_;
  double log_weights_;
};

}  // namespace lmfast
