// Positive amounts with a variance in proportion to μ². Half the deviance is r − 1 − log r for the
// ratio r = y / μ.
#pragma once

#include "lmfast/family/log_link.hpp"
#include "lmfast/family/stirling.hpp"

namespace lmfast {

// What both links share.
template <class Base>
class GammaOf : public Base {
 public:
  static OutcomeRange range(double /*shape*/) { return kPositive; }
  static simd::Packet constant(simd::Packet y, double /*shape*/) { return -simd::log(y); }
  static Response read(const Observations& data, const Weights& weights) {
    return read_outcomes<GammaOf>(data, weights);
  }

  // As in R, the likelihood is that of the shape Σw / deviance.
  [[nodiscard]] double log_likelihood(double loss) const final {
    if (loss <= 0) return kInfinity;
    const double total = this->weights().tally().total;
    const double shape = total / (2 * loss);
    const double remainder = stirling_remainder(simd::broadcast(shape))[0];
    return this->response().log_constant + (total * (std::log(shape) - remainder - 0.5));
  }

 protected:
  using Base::Base;
};

class Gamma final : public FamilyOf<Gamma, GammaOf<LogLink>> {
 public:
  explicit Gamma(const Response& response) : FamilyOf(response, [](double) { return 1.0; }) {}

  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                           MatrixRef roots) const override {
    const auto first = [](Packet y, Packet z) { return simd::log(y) - z; };
    const auto terms = [](Packet /*y*/, Packet /*z*/, Packet log_ratio) {
      const simd::Exponential ratio = simd::exponential(log_ratio);
      return RowTerms{ratio.excess, -ratio.less_one, ratio.value, simd::broadcast(1.0)};
    };
    return differentiate_by(first, terms, range, scores, wanted, roots);
  }
};

// The canonical link μ = 1 / z. A score that is not positive has no mean, and an infinite loss.
class InverseGamma final : public FamilyOf<InverseGamma, GammaOf<Family>> {
 public:
  using Packet = simd::Packet;

  static Packet inverse_link(Packet score) {
    return score > 0 ? 1.0 / score : simd::broadcast(kNaN);
  }

  explicit InverseGamma(const Response& response)
      : InverseGamma(response, mean_outcome(response)) {}

  [[nodiscard]] bool needs_positive_scores() const override { return true; }
  [[nodiscard]] double score_size() const override { return 1 / mean_; }
  [[nodiscard]] NullModel null_model(bool intercept) const override {
    return {Eigen::RowVectorXd::Constant(1, intercept ? 1 / mean_ : 0)};
  }

  LossTotals differentiate(RowRange range, MatrixRef scores, Curvature wanted,
                           MatrixRef roots) const override {
    const auto first = [](Packet y, Packet z) { return simd::log(y * z); };
    const auto terms = [](Packet y, Packet z, Packet log_ratio) {
      const Packet mean = 1.0 / z;
      return RowTerms{z > 0 ? (y * z) - 1.0 - log_ratio : simd::broadcast(kInfinity), y - mean,
                      mean * mean, mean * mean};
    };
    LossTotals totals = differentiate_by(first, terms, range, scores, wanted, roots);
    // Scores have the units of 1 / y, so steps are measured by the relative change of the mean.
    totals.curvature = Rows(*this, range).weight.sum();
    return totals;
  }

 private:
  InverseGamma(const Response& response, double mean)
      : FamilyOf(response, Vector::Constant(1, response.weights.total() * square(mean))),
        mean_(mean) {}

  double mean_;
};

}  // namespace lmfast
