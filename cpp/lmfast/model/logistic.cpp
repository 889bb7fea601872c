#include "lmfast/model/logistic.hpp"

#include "lmfast/loss/derivatives.hpp"
#include "lmfast/loss/logistic.hpp"

namespace lmfast {
namespace {

// −Σ share·log(share) over the two outcomes.
double entropy(double events, double others) {
  if (events == 0 || others == 0) return 0;
  return ((events * std::log1p(others / events)) + (others * std::log1p(events / others))) /
         (events + others);
}

double log_factorial(double n) {
  const auto exact = [](double value) {
    int sign = 0;
    return lgamma_r(value + 1, &sign);  // std::lgamma writes to a global
  };
  static const Vector kTable = Vector::LinSpaced(1024, 0, 1023).unaryExpr(exact);
  return n < 1024 && n == std::floor(n) ? kTable[static_cast<Index>(n)] : exact(n);
}

// Successes out of trials are a share of events, with the trials as a weight.
struct GroupedOutcomes {
  GroupedOutcomes(const BinomialData& data, const Weights& given)
      : share(data.y.rows), weight(data.y.rows) {
    const Weights checked(data.y.rows, data.trials, "trials");
    if (checked.positive_rows() == 0) throw InvalidInput("trials is zero for every row");
    for (Index i = 0; i < share.size(); ++i) {
      const double successes = data.y(i);
      const double trials = data.trials(i);
      if (!(successes >= 0 && successes <= trials)) {
        throw InvalidInput(describe_value(data.y, "y", i) + "; it must lie between 0 and trials");
      }
      share[i] = trials > 0 ? successes / trials : 0;
      weight[i] = given[i] / given.scale() * trials;
      saturated_loss += weight[i] * entropy(successes, trials - successes);
      log_arrangements +=
          given[i] / given.scale() *
          (log_factorial(trials) - log_factorial(successes) - log_factorial(trials - successes));
    }
  }

  Vector share;
  Vector weight;
  double saturated_loss = 0;
  double log_arrangements = 0;  // Σ w·log C(trials, successes)
};

NullModel fit_null(const LogisticLoss& loss, const ArrayView& offset, bool intercept) {
  NullModel null = null_model(loss, intercept);
  if (!offset.given()) return null;

  // Starting from the mean offset keeps a large common part of it from saturating every row.
  const Weights& weights = loss.weights();
  double mean = 0;
  for (Index i = 0; i < offset.rows; ++i) mean += weights[i] / weights.total() * offset(i);
  if (!std::isfinite(mean)) require_finite(offset, "offset");
  const Matrix no_columns(offset.rows, 0);
  if (!intercept) {
    const Standardized nothing = Standardized::as_given(ArrayView::of(no_columns));
    const InputDesign ones(true, nothing);
    return {null.intercepts, derivatives(ones, loss, null.intercepts).totals.loss};
  }
  const LikelihoodFit fit =
      maximize_likelihood(ArrayView::of(no_columns), loss, {null.intercepts.array() - mean}, {});
  return {fit.params, fit.loss * weights.scale()};
}

LikelihoodFit fit_shares(const ArrayView& x, const ArrayView& y, const Weights& weights,
                         const ArrayView& offset, const LikelihoodOptions& options) {
  weights.require_positive();
  const LogisticLoss loss(y, weights, offset);
  return fit_classifier(x, loss, fit_null(loss, offset, options.intercept), options);
}

}  // namespace

LikelihoodFit fit_logistic(const ArrayView& x, const BinomialData& data,
                           const LikelihoodOptions& options) {
  const Weights weights = check_regression(x, data.y, data.sample_weight, options);
  require_rows(data.offset, "offset", x.rows);
  if (!data.trials.given()) return fit_shares(x, data.y, weights, data.offset, options);
  const GroupedOutcomes grouped(data, weights);
  LikelihoodFit fit =
      fit_shares(x, ArrayView::of(grouped.share), Weights(x.rows, ArrayView::of(grouped.weight)),
                 data.offset, options);
  fit.loss = std::max(0.0, fit.loss - grouped.saturated_loss);
  fit.null_loss = std::max(0.0, fit.null_loss - grouped.saturated_loss);
  fit.log_likelihood += grouped.log_arrangements;
  return fit;
}

}  // namespace lmfast
