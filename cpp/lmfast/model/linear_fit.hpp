// The result of a least-squares fit, by whatever route.
#pragma once

#include <numbers>
#include <optional>

#include "lmfast/model/errors/covariance.hpp"

namespace lmfast {

enum class LinearMethod : std::uint8_t {
  cholesky,
  orthogonal,
  coordinate_descent,
  tridiagonal,
  lbfgs
};

struct ResidualStatistics {
  double sse = 0;  // Σ w·residual²
  double r2 = 0;   // uncentred without an intercept
  double log_likelihood = 0;
  double sigma = 0;        // meaningless with a penalty
  double f_statistic = 0;  // of all the slopes; likewise
};

struct LeastSquaresFit {
  Matrix params;  // a column for each target, the intercept first
  std::vector<ResidualStatistics> targets;
  std::optional<Covariance> covariance;
  Index rank = 0;
  Indices aliased;
  Index n_obs = 0;
  LinearMethod method = LinearMethod::cholesky;
  int refinements = 0;
  bool converged = true;
};

inline void require_finite_params(const LeastSquaresFit& fit) {
  if (!fit.params.allFinite())
    throw InvalidInput("the coefficients overflow float64; rescale X or y");
}

class ResidualReport {
 public:
  ResidualReport(const Weights& weights, bool intercept)
      : weights_(weights), intercept_(intercept), log_weights_(weights.log_product()) {}

  // Adds a target, from its sums of squares in working units: y is multiplied by `scale`.
  void add(LeastSquaresFit& fit, double sse, double total, double scale) const {
    fit.n_obs = weights_.positive_rows();
    const auto rows = static_cast<double>(fit.n_obs);
    const auto freedom = static_cast<double>(fit.n_obs - fit.rank);
    const auto slopes = static_cast<double>(fit.rank - Index{intercept_});
    const double norm = std::sqrt(sse) / std::sqrt(weights_.scale()) / scale;
    const double explained = slopes > 0 ? std::max(total - sse, 0.0) : 0;
    const double constant = rows * (1 + std::log(2 * std::numbers::pi / rows));
    fit.targets.push_back(
        {.sse = sse / weights_.scale() / scale / scale,
         .r2 = total > 0 ? explained / total : 1,
         .log_likelihood = ((log_weights_ - constant) / 2) - (rows * std::log(norm)),
         .sigma = norm / std::sqrt(freedom),
         .f_statistic = explained / slopes / (sse / freedom)});
  }

 private:
  const Weights& weights_;
  bool intercept_;
  double log_weights_;
};

}  // namespace lmfast
