// Maximum likelihood and MAP for any loss: the options, the result, and the choice of a route.
#pragma once

#include "lmfast/model/columns/regressors.hpp"
#include "lmfast/model/errors/covariance.hpp"
#include "lmfast/model/iterative/blame.hpp"

namespace lmfast {

enum class Solver : std::uint8_t { automatic, newton, lbfgs, gradient_descent, coordinate_descent };

struct LikelihoodOptions : RegressionOptions {
  Solver solver = Solver::automatic;
  double tolerance = 1e-8;
  std::optional<int> max_iterations;
  std::optional<double> learning_rate;
  bool firth = false;            // for two classes and no ridge
  bool needs_direction = false;  // separation must come with a direction
  Matrix start;                  // shaped like the parameters, or empty
};

struct LikelihoodFit {
  Matrix params;       // a column for each score, the intercept first
  Vector first_class;  // of a softmax with l1: the parameters that `params` are contrasts against
  std::vector<double> history;  // of the objective
  double loss = 0;              // without the penalty
  double log_likelihood = 0;
  std::optional<Covariance> covariance;  // only at an optimum
  bool converged = false;
  Solver solver = Solver::newton;
  Index rank = 0;
  Indices aliased;
  bool separated = false;
  Matrix
      direction;  // of parameters, that misclassifies no row; empty if one column was proof enough
  Blame blame;
  double null_loss = 0;
  Index n_obs = 0;
};

// The best fit with no slopes.
struct NullModel {
  Eigen::RowVectorXd intercepts;
  double loss = kInfinity;  // in the loss's own units of weight
};

// For a loss without an offset.
NullModel null_model(const Loss& loss, bool intercept);

// If the columns that options.factors leave unpenalised separate the classes, no penalty helps.
std::optional<Blame> unpenalized_separation(const ArrayView& x, const Loss& loss,
                                            const NullModel& null,
                                            const LikelihoodOptions& options);

// Adds the likelihoods and n_obs.
void describe_likelihood(LikelihoodFit& fit, const Loss& loss, const NullModel& null);

// With any penalty, and with all that a report needs.
LikelihoodFit fit_classifier(const ArrayView& x, const Loss& loss, const NullModel& null,
                             LikelihoodOptions options);

// With no l1, after with_ridge_units().
LikelihoodFit maximize_likelihood(const ArrayView& x, const Loss& loss, const NullModel& null,
                                  const LikelihoodOptions& options);

}  // namespace lmfast
