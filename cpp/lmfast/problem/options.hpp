// What a caller can ask for. problem.cpp and plan.cpp have the rules on combining options.
#pragma once

#include <optional>

#include "lmfast/array/array_view.hpp"

namespace lmfast {

// `automatic` is robust if there are clusters. Otherwise it is classical, unless the fit is
// penalised, very large, or has more columns than rows.
enum class Errors : std::uint8_t { none, automatic, classical, hc0, hc1, hc2, hc3, hac };

struct CovarianceOptions {
  Errors errors = Errors::none;
  ArrayView cluster;  // one or two columns of whole numbers from 0, for hc0 or hc1; or empty
  // The factor on the variance of any family but least squares. If it is empty, it is estimated
  // from Pearson's statistic.
  std::optional<double> dispersion = 1;
  std::optional<Index> lags;  // for hac; by default, they grow with the number of rows
  // How many parameters were absorbed before X was given, and how many of those the correction of
  // cluster-robust errors counts.
  Index absorbed = 0;
  Index absorbed_across_clusters = 0;

  [[nodiscard]] bool wanted() const { return errors != Errors::none; }
  [[nodiscard]] bool robust() const { return errors > Errors::classical; }
};

// These options say what is estimated.
struct RegressionOptions {
  bool intercept = true;
  double l2 = 0;
  CovarianceOptions covariance;
  double l1 = 0;
  Vector factors;            // scale both penalties, by column; empty for ones
  bool standardize = false;  // the penalties are on each coefficient times its column's deviation
  bool firth = false;        // for two classes and no other penalty
  Vector lower;              // bounds on each coefficient; either may be empty or hold infinities
  Vector upper;
};

// A caller can ask for any solver up to gradient_descent. A fit reports the one that finished it.
enum class Solver : std::uint8_t {
  automatic,
  newton,
  lbfgs,
  gradient_descent,
  coordinate_descent,
  cholesky,
  orthogonal,
  tridiagonal,
  conjugate_gradients
};

// The ways to solve a problem. docs/architecture.md says which runs when.
enum class Method : std::uint8_t {
  normal_equations,
  gram_path,
  newton,
  proximal_newton,
  matrix_free,
  gradient_descent,
  dual,
  mixed_precision,
  row_space
};

// These options say how the estimate is found.
struct SolverOptions {
  Solver solver = Solver::automatic;
  double tolerance = 1e-8;
  std::optional<int> max_iterations;
  std::optional<double> learning_rate;
  Matrix start;                  // shaped like the parameters, or empty
  std::optional<Method> method;  // overrides the plan, so that methods can be compared
  bool needs_direction = false;  // separation must come with a direction
  bool provisional = false;      // another fit makes sure that the estimate exists
};

struct LikelihoodOptions : RegressionOptions, SolverOptions {};

}  // namespace lmfast
