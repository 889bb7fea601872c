// The one reading of y that a family makes before a fit.
#pragma once

#include "lmfast/data/row_sums.hpp"
#include "lmfast/family/family.hpp"

namespace lmfast {

// The values that a family allows for y.
struct OutcomeRange {
  double least;
  double most;
  std::string_view rule;
};

inline constexpr OutcomeRange kNotNegative{0, std::numeric_limits<double>::max(),
                                           "this family needs values that are not negative"};
inline constexpr OutcomeRange kPositive{std::numeric_limits<double>::denorm_min(),
                                        std::numeric_limits<double>::max(),
                                        "this family needs positive values"};

// Returns Σ w·y and Σ w·F::constant(y, shape), in working weights. Refuses a y outside
// F::range(shape), unless its row has no weight.
template <class F>
Vector sum_outcomes(const ArrayView& y, const Weights& weights, double shape) {
  if (Source* source = y.source()) return source->run<sum_outcomes<F>>(y, weights, shape);
  const OutcomeRange range = F::range(shape);
  Vector sums = sum_over_rows(weights, 60, std::array{y}, [&](simd::Packet value) {
    return std::array{value < range.least || value > range.most ? simd::broadcast(kNaN) : value,
                      F::constant(value, shape)};
  });
  if (std::isfinite(sums[0])) return sums;
  require_finite(y, "y");
  for (Index i = 0; i < y.rows; ++i) {
    if (weights[i] > 0 && (y(i) < range.least || y(i) > range.most))
      refuse_value(y, "y", i, 0, range.rule);
  }
  throw InvalidInput("the sum of y overflows float64; rescale it");
}

// Reads the response of a family whose log-likelihood at μ = y is Σ w·F::constant(y, shape).
template <class F>
Response read_outcomes(const Observations& data, const Weights& weights) {
  Response response = Family::read(data, weights);
  const Vector sums = sum_outcomes<F>(data.y, weights, data.shape);
  response.weighted_total = sums[0];
  response.log_constant = sums[1] / weights.scale();
  return response;
}

// The weighted mean of y.
inline double mean_outcome(const Response& response) {
  const double known = response.weighted_total;
  return (std::isnan(known) ? weighted_sum(response.y, response.weights) : known) /
         response.weights.total();
}

}  // namespace lmfast
