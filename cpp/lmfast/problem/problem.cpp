#include "lmfast/problem/problem.hpp"

#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

Penalty checked_penalty(const RegressionOptions& options, const Family& family) {
  const bool exempt = options.factors.size() > 0 && options.factors.isZero(0);
  if (exempt || (options.l1 == 0 && options.l2 == 0)) {
    if (options.firth && (family.classifier() == nullptr || family.width() > 1))
      throw InvalidInput("firth=True needs two classes");
    return {.firth = options.firth};
  }
  if (options.firth) throw InvalidInput("firth=True cannot be combined with a penalty");
  return {options.l1, options.l2, options.factors, options.standardize};
}

void add_bounds(const RegressionOptions& options, Index cols, Penalty& penalty) {
  if (options.lower.size() == 0 && options.upper.size() == 0) return;
  const auto or_else = [&](const Vector& given, double open) {
    if (given.size() != 0 && given.size() != cols)
      throw InvalidInput("each side of bounds needs a value for each column");
    return given.size() > 0 ? given : Vector::Constant(cols, open);
  };
  const Eigen::ArrayXd lower = or_else(options.lower, -kInfinity);
  const Eigen::ArrayXd upper = or_else(options.upper, kInfinity);
  if (!(lower <= upper && lower < kInfinity && upper > -kInfinity).all())
    throw InvalidInput("bounds leave no value for some coefficient");
  if (!lower.isFinite().any() && !upper.isFinite().any()) return;
  if (options.firth) throw InvalidInput("firth=True cannot be combined with bounds");
  penalty.lower = lower;
  penalty.upper = upper;
}

CovarianceOptions checked_covariance(CovarianceOptions asked, const ArrayView& x, Index parameters,
                                     const Family& family, const Penalty& penalty) {
  Errors& errors = asked.errors;
  if (asked.lags && errors != Errors::hac) throw InvalidInput("lags applies only to cov='HAC'");
  if (asked.cluster.cols > 2) throw InvalidInput("cluster can have one or two columns");
  if (asked.cluster.given()) {
    // R's sandwich package corrects for the residual degrees of freedom only in a linear model.
    if (errors == Errors::automatic) errors = family.is_least_squares() ? Errors::hc1 : Errors::hc0;
    if (errors != Errors::hc0 && errors != Errors::hc1)
      throw InvalidInput("with cluster, cov must be 'auto', 'HC0' or 'HC1'");
  } else if (errors == Errors::automatic) {
    const bool skipped =
        penalty.any() || penalty.bounded() || parameters > kMaxAutomaticCovariance || is_wide(x);
    errors = skipped ? Errors::none : Errors::classical;
  }
  if (!asked.wanted()) return asked;
  if (penalty.bounded()) {
    throw InvalidInput(
        "an estimate that can sit on a bound is not normally distributed, so bounds cannot be "
        "combined with cov or cluster");
  }
  if (penalty.l1 > 0 || (penalty.l2 > 0 && asked.robust())) {
    throw InvalidInput(
        "a penalty biases the estimates, so intervals from these errors would not cover; remove "
        "it, or with only l2 pass cov='classical' for the posterior covariance");
  }
  if (parameters > kMaxGramSize) {
    throw InvalidInput("cov is limited to 10,000 parameters, but there are " +
                       std::to_string(parameters));
  }
  if (penalty.firth && asked.robust()) {
    throw InvalidInput(
        "firth=True cannot be combined with robust errors: where data are separated the residuals "
        "vanish, and such errors would be far too small");
  }
  return asked;
}

}  // namespace

void check_shapes(const Observations& data, bool intercept) {
  if (!data.y.given()) throw InvalidInput("y has no columns");
  if (data.x.cols == 0 && !intercept)
    throw InvalidInput("X has no columns and there is no intercept to fit");
  require_rows(data.y, "y", data.x.rows);
  require_rows(data.offset, "offset", data.x.rows);
}

Problem pose(const Observations& data, std::string_view family, const RegressionOptions& options) {
  check_shapes(data, options.intercept);
  const Weights weights(data.x.rows, data.sample_weight);
  weights.require_positive();
  return pose(data.x, find_family(family).make(data, weights), options);
}

Problem pose(const ArrayView& x, std::shared_ptr<const Family> family,
             const RegressionOptions& options) {
  Penalty penalty = checked_penalty(options, *family);
  add_bounds(options, x.cols, penalty);
  const Index parameters = family->width() * (Index{options.intercept} + x.cols);
  const CovarianceOptions covariance =
      checked_covariance(options.covariance, x, parameters, *family, penalty);
  return {x, std::move(family), options.intercept, std::move(penalty), covariance};
}

}  // namespace lmfast
