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

// Successes out of trials are a share of events, with the trials as a weight: these two columns.
Matrix shares_and_weights(const ArrayView& y, const ArrayView& trials, const Weights& given) {
  Matrix both(y.rows, 2);
  for (Index i = 0; i < y.rows; ++i) {
    both(i, 0) = trials(i) > 0 ? y(i) / trials(i) : 0;
    both(i, 1) = given[i] / given.scale() * trials(i);
  }
  return both;
}

// Checks the outcomes. Returns the loss of a perfect fit, and Σ w·log C(trials, successes).
Vector binomial_constants(const ArrayView& y, const ArrayView& all_trials, const Weights& given) {
  if (Source* source = y.source()) return source->run<binomial_constants>(y, all_trials, given);
  Vector sums = Vector::Zero(2);
  for (Index i = 0; i < y.rows; ++i) {
    const double successes = y(i);
    const double trials = all_trials(i);
    if (!(successes >= 0 && successes <= trials))
      refuse_value(y, "y", i, 0, "it must lie between 0 and trials");
    const double weight = given[i] / given.scale();
    sums[0] += weight * trials * entropy(successes, trials - successes);
    sums[1] += weight * (log_factorial(trials) - log_factorial(successes) -
                         log_factorial(trials - successes));
  }
  return sums;
}

double weighted_sum(const ArrayView& values, const Weights& weights) {
  if (Source* source = values.source()) return source->run<weighted_sum>(values, weights);
  double sum = 0;
  for (Index i = 0; i < values.rows; ++i) sum += weights[i] * values(i);
  return sum;
}

NullModel fit_null(const LogisticLoss& loss, const ArrayView& offset, bool intercept) {
  NullModel null = null_model(loss, intercept);
  if (!offset.given()) return null;

  // Starting from the mean offset keeps a large common part of it from saturating every row.
  const Weights& weights = loss.weights();
  const double mean = weighted_sum(offset, weights) / weights.total();
  if (!std::isfinite(mean)) require_finite(offset, "offset");
  if (!intercept) {
    const Standardized nothing = Standardized::as_given(offset.no_columns());
    const InputDesign ones(true, nothing);
    return {null.intercepts, derivatives(ones, loss, null.intercepts).totals.loss};
  }
  const LikelihoodFit fit =
      maximize_likelihood(offset.no_columns(), loss, {null.intercepts.array() - mean}, {});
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
  if (Weights(x.rows, data.trials, "trials").positive_rows() == 0)
    throw InvalidInput("trials is zero for every row");
  const Vector constants = binomial_constants(data.y, data.trials, weights);
  const auto grouped =
      RowValues::of<shares_and_weights>(x.source(), x.rows, 2, data.y, data.trials, weights);
  LikelihoodFit fit = fit_shares(x, grouped.view().column(0),
                                 Weights(x.rows, grouped.view().column(1)), data.offset, options);
  fit.loss = std::max(0.0, fit.loss - constants[0]);
  fit.null_loss = std::max(0.0, fit.null_loss - constants[0]);
  fit.log_likelihood += constants[1];
  return fit;
}

}  // namespace lmfast
