// Counts with the mean μ = eᶻ, for z = score + offset. The loss is half the deviance,
// w·[y·log(y / μ) − (y − μ)], which is 0 for a perfect fit.
#pragma once

#include "lmfast/base/elementary.hpp"
#include "lmfast/family/family.hpp"

namespace lmfast {

class Poisson final : public FamilyOf<Poisson> {
 public:
  using Packet = simd::Packet;

  static Response read(const Observations& data, const Weights& weights) {
    Response response = Family::read(data, weights);
    response.log_constant = perfect_log_likelihood(data.y, weights) / weights.scale();
    return response;
  }

  static Packet inverse_link(Packet score) {
    const Packet at_most_one = simd::exp_nonpositive(-simd::abs(score));
    return score > 0 ? 1.0 / at_most_one : at_most_one;
  }

  // The curvature is w·μ, and at the null model the means add up to the counts.
  explicit Poisson(const Response& response)
      : FamilyOf(response, Vector::Constant(1, weighted_sum(response.y, response.weights))) {}

  [[nodiscard]] NullModel null_model(bool intercept) const override {
    if (curvatures()[0] == 0) throw InvalidInput("y is 0 in every row of positive weight");
    const double log_mean = std::log(curvatures()[0] / weights().total());
    return {Eigen::RowVectorXd::Constant(1, intercept ? log_mean : 0)};
  }

  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature curvature,
                           MatrixRef roots) const override {
    const Rows rows(*this, range);
    const Rows::Buffer log_y = rows.y.max(std::numeric_limits<double>::min()).log();
    Packet loss{};
    Packet total{};
    for (Index i = 0; i < scores.rows(); i += simd::kLanes) {
      const Packet w = simd::load(&rows.weight[i]);
      const Packet y = simd::load(&rows.y[i]);
      const Packet z = w > 0 ? simd::load(&scores(i, 0)) + simd::load(&rows.offset[i]) : Packet{};
      const Packet mean = inverse_link(z);
      loss += w * ((y * (simd::load(&log_y[i]) - z)) - (y - mean));
      total += w * mean;
      simd::store(&scores(i, 0), w * (mean - y));
      if (curvature != Curvature::none) simd::store(&roots(i, 0), simd::sqrt(w * mean));
    }
    return {.loss = simd::sum(loss), .curvature = simd::sum(total)};
  }

 private:
  // Checks the counts, and returns Σ w·log P(y | μ = y).
  static double perfect_log_likelihood(const ArrayView& counts, const Weights& weights) {
    if (Source* source = counts.source())
      return source->run<perfect_log_likelihood>(counts, weights);
    double sum = 0;
    for (Index i = 0; i < counts.rows; ++i) {
      const double y = counts(i);
      if (!(y >= 0 && y < kInfinity))
        refuse_value(counts, "y", i, 0, "a count must be finite and not negative");
      if (y > 0) sum += weights[i] * ((y * std::log(y)) - y - log_gamma(y + 1));
    }
    return sum;
  }
};

}  // namespace lmfast
