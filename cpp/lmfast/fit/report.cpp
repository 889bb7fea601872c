#include "lmfast/fit/report.hpp"

#include <numbers>
#include "lmfast/base/reduce.hpp"
#include "lmfast/fit/absorbed.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// Without convexity only the loss shows that a step is safe, and a huge constant in it hides that.
void require_visible_loss(const Problem& problem, const Matrix& params, double loss) {
  const Family& family = *problem.family;
  const RowValues fitted = fitted_scores(problem, params);
  const Matrix mean_score = Matrix::Constant(
      1, 1, weighted_sum(fitted.view(), family.weights()) / family.weights().total());
  const InputDesign ones(true, problem.x.no_columns());
  if (loss <= 1e10 * derivatives(ones, family, mean_score).totals.curvature) return;
  throw InvalidInput(
      "y has values so near 0 that, under a power above 2, their deviance hides that of all other "
      "rows; use a power of 2 or less");
}

}  // namespace

Fit Report::operator()(Solution solution, double strength) const {
  const Family& family = *problem_.family;
  Fit fit{std::move(solution),
          family.weights().positive_rows(),
          strength * problem_.penalty.l1,
          strength * problem_.penalty.l2,
          problem_.covariance.errors,
          problem_.penalty.bounded()};
  if (family.is_least_squares()) {
    if (!fit.params.allFinite())
      throw InvalidInput("the coefficients overflow float64; rescale X or y");
    fit.targets.resize(fit.sums.size());
    for_each_index(count_of(fit.sums), 400,
                   [&](Index t) { fit.targets[t] = statistics(fit.sums[t]); });
    for (Index t = 0; t < count_of(fit.robust_f); ++t)
      fit.targets[t].f_statistic = fit.robust_f[t].value_or(fit.targets[t].f_statistic);
    return fit;
  }
  if (!family.is_convex()) require_visible_loss(problem_, fit.params, fit.loss);
  const double scale = family.weights().scale();
  const Response& response = family.response();
  for (double& value : fit.history) value /= scale;
  fit.log_likelihood = family.log_likelihood(fit.loss / scale);
  fit.shape = response.shape;
  fit.loss = half_deviance(fit.loss);
  fit.null_loss = null_loss();
  return fit;
}

double Report::half_deviance(double loss) const {
  return std::max(0.0,
                  (loss / problem_.weights().scale()) - problem_.family->response().perfect_loss);
}

ResidualStatistics Report::statistics(const SumsOfSquares& sums) const {
  const Weights& weights = problem_.weights();
  const auto& [measured_sse, total, scale, rank] = sums;
  // With an independent column for each row, any residual that was measured is only rounding.
  const Index left = weights.positive_rows() - rank - problem_.covariance.absorbed;
  const bool interpolates = left <= 0 && !problem_.penalty.any() && !problem_.penalty.bounded();
  const double sse = interpolates ? 0 : measured_sse;
  const auto rows = static_cast<double>(weights.positive_rows());
  const auto freedom = static_cast<double>(left);
  const auto slopes = static_cast<double>(rank - Index{problem_.intercept});
  const double norm = std::sqrt(sse) / std::sqrt(weights.scale()) / scale;
  const double explained = slopes > 0 ? std::max(total - sse, 0.0) : 0;
  const double constant = rows * (1 + std::log(2 * std::numbers::pi / rows));
  return {.sse = sse / weights.scale() / scale / scale,
          .r2 = total > 0 ? explained / total : 1,
          .log_likelihood = ((log_weights_ - constant) / 2) - (rows * std::log(norm)),
          .sigma = norm / std::sqrt(freedom),
          .f_statistic = explained / slopes / (sse / freedom)};
}

}  // namespace lmfast
