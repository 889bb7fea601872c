// A share of events y, under a link other than the logit.
// The loss is −y·log μ − (1 − y)·log(1 − μ).
#pragma once

#include "lmfast/family/binomial.hpp"
#include "lmfast/family/outcomes.hpp"

namespace lmfast {

class BinomialLink : public Family {
 public:
  using Packet = simd::Packet;

  static Response read(const Observations& data, const Weights& weights) {
    return Binomial::read(data, weights);
  }

  [[nodiscard]] Edges edges() const final { return Edges::classes; }

  // With an intercept, every link fits the same share to all rows, and so has the same loss.
  [[nodiscard]] NullModel null_model(bool intercept) const final {
    const double loss = Binomial(response()).null_model(true).loss;
    return {Eigen::RowVectorXd::Constant(1, intercept ? score_ : 0), intercept ? loss : kNaN};
  }

 protected:
  struct AtShare {
    double score;        // the link of the share, or near enough to start from
    double information;  // a row's expected curvature there
  };

  BinomialLink(const Response& response, AtShare (*link)(double share))
      : BinomialLink(response, link(std::clamp(mean_outcome(response), 1e-300, 1 - kEpsilon))) {}

  // Weighs the terms of an event and of none by their shares.
  static RowTerms mixed(Packet y, const RowTerms& event, const RowTerms& none) {
    const auto mix = [&](Packet a, Packet b) { return (y * a) + ((1.0 - y) * b); };
    return {mix(event.loss, none.loss), mix(event.slope, none.slope),
            mix(event.curvature, none.curvature), event.expected};
  }

 private:
  BinomialLink(const Response& response, AtShare null)
      : Family(response, Vector::Constant(1, response.weights.total() * null.information)),
        score_(null.score) {}

  double score_;
};

}  // namespace lmfast
