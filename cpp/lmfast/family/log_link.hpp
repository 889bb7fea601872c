// What the families with the mean μ = eᶻ share, for z = score + offset.
#pragma once

#include "lmfast/base/elementary.hpp"
#include "lmfast/family/outcomes.hpp"

namespace lmfast {

class LogLink : public Family {
 public:
  using Packet = simd::Packet;

  static Packet inverse_link(Packet score) { return simd::exponential(score).value; }

  [[nodiscard]] bool has_log_link() const final { return true; }

  [[nodiscard]] NullModel null_model(bool intercept) const final {
    if (mean_ == 0 && intercept) {
      throw InvalidInput(
          "y is 0 in every row of positive weight, so the intercept has no finite estimate");
    }
    return {Eigen::RowVectorXd::Constant(1, intercept ? std::log(mean_) : 0)};
  }

  // The logarithm of the mean exposure, with which a Poisson null model is exact at once.
  [[nodiscard]] double typical_offset() const final {
    const double mean = Family::typical_offset();
    return mean + std::log(total_exposure(offset(), weights(), mean) / weights().total());
  }

 protected:
  // A smaller y counts as 0, since μ / y could overflow.
  static constexpr double kLeastOutcome = 1e-200;

  // The usual first step for differentiate_by(). It gives 0 where y counts as 0.
  static constexpr auto kLogOfOutcome = [](Packet y, Packet /*z*/) {
    return simd::log(y > kLeastOutcome ? y : simd::broadcast(1.0));
  };

  // information(μ) is a row's expected curvature, μ² / variance.
  LogLink(const Response& response, const auto& information)
      : LogLink(response, mean_outcome(response), information) {}

 private:
  LogLink(const Response& response, double mean, const auto& information)
      : Family(response, Vector::Constant(1, response.weights.total() * information(mean))),
        mean_(mean) {}

  static double total_exposure(const ArrayView& offset, const Weights& weights, double shift) {
    if (Source* source = offset.source())
      return source->run<total_exposure>(offset, weights, shift);
    return sum_over_rows(weights, 20, std::array{offset},
                         [=](Packet value) { return std::array{inverse_link(value - shift)}; })[0];
  }

  double mean_;
};

}  // namespace lmfast
