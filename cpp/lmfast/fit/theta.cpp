#include "lmfast/fit/theta.hpp"

#include "lmfast/family/negative_binomial.hpp"
#include "lmfast/family/poisson.hpp"
#include "lmfast/fit/fit.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

using simd::Packet;

// Beyond this multiple of the mean count, θ changes no variance in its first seven digits.
constexpr double kPoissonLimit = 1e7;

// Returns the log-likelihood's first and second derivatives by θ, in working weights.
Vector theta_derivatives(const ArrayView& counts, const ArrayView& scores, const ArrayView& offset,
                         const Weights& weights, double theta) {
  if (Source* source = counts.source())
    return source->run<theta_derivatives>(counts, scores, offset, weights, theta);
  const DigammaRemainder at_zero(simd::broadcast(theta));
  return sum_over_rows(
      weights, 100, std::array{counts, scores, offset}, [&](Packet y, Packet score, Packet shift) {
        const Packet mean = simd::exponential(score + shift).value;
        const Packet gap = (y - mean) / (mean + theta);
        const Packet log_ratio = NegativeBinomial::log_ratio(y + theta, mean + theta, y - mean);
        const DigammaRemainder at_count(y + theta);
        return std::array{(at_count.value - at_zero.value) + (log_ratio - gap),
                          (at_count.slope - at_zero.slope) + (gap * gap / (y + theta))};
      });
}

struct ThetaEstimate {
  double value;
  double error = kNaN;
};

// Maximises the likelihood over θ by Newton's method within a bracket, to a relative `tolerance`.
// It returns `theta` itself if that is close enough.
ThetaEstimate best_theta(const Problem& problem, const Matrix& params, double theta,
                         double tolerance) {
  const Family& family = *problem.family;
  const Weights& weights = family.weights();
  const InputDesign design(problem.intercept, problem.x);
  const auto fitted = RowValues::of<scores>(design.source(), design.rows(), 1, design, params);
  const double limit = kPoissonLimit * std::max(1.0, mean_outcome(family.response()));
  Interval bracket{0, kInfinity};
  theta = std::min(theta, limit);
  for (int step = 0; step < 100; ++step) {
    const Vector by_theta =
        theta_derivatives(family.y(), fitted.view(), family.offset(), weights, theta);
    const double slope = theta * by_theta[0];  // These two are by log θ.
    const double bend = (square(theta) * by_theta[1]) + slope;
    if (slope >= 0 && theta == limit) return {kInfinity};
    (slope > 0 ? bracket.low : bracket.high) = theta;
    // The likelihood is nearly quadratic in 1 / θ where θ is large, and in log θ elsewhere.
    double factor = slope > 0 ? 10 : 0.1;
    if (slope > 0 && bend + slope < 0) factor = 1 / std::max(0.1, 1 + (slope / (bend + slope)));
    if (slope <= 0 && bend < 0) factor = std::max(0.1, std::exp(-slope / bend));
    const double error = std::sqrt(-weights.scale() / by_theta[1]);
    const double change = std::abs(factor - 1);
    // A large θ is so weakly determined that rounding can keep it from settling.
    if (change <= tolerance || std::abs(slope) * change < 1e-24 * weights.total())
      return {theta, error};
    theta = std::min(theta * factor, limit);
    if (square(change) <= tolerance) return {theta, error};
    if (theta <= bracket.low || theta >= bracket.high)
      theta = std::sqrt(bracket.low * bracket.high);
  }
  return {theta};
}

// Makes the family without reading y again, so it has no likelihood.
std::shared_ptr<const Family> reshaped(const Family& counts, double theta) {
  Response response = counts.response();
  response.shape = theta;
  if (std::isinf(theta)) return std::make_shared<Poisson>(response);
  return std::make_shared<NegativeBinomial>(response);
}

// Solves from options.start, which is too good to need a null model to fall back on.
Solution refit(const Problem& problem, const SolverOptions& options) {
  PenaltyGrid once;
  const NullModel none{problem.family->null_model(problem.intercept).intercepts,
                       std::numeric_limits<double>::max()};
  return std::move(solve(problem, none, options, once)[0]);
}

// The penalised log-likelihood, for a family that with_theta() made.
double reached(const Family& family, const Solution& found) {
  return family.log_likelihood(found.history.back() / family.weights().scale());
}

}  // namespace

std::shared_ptr<const Family> with_theta(const Family& counts, double theta) {
  const Observations data{.y = counts.y(), .offset = counts.offset(), .shape = theta};
  return find_family(std::isinf(theta) ? "poisson" : "negative_binomial")
      .make(data, counts.weights());
}

Fit fit_with_theta(const Problem& problem, SolverOptions options, double first_theta) {
  constexpr int kMaxRounds = 500;
  constexpr double kRough = 1e-2;
  const Family& counts = *problem.family;
  const auto without_errors = [&](std::shared_ptr<const Family> family) {
    return Problem{problem.x, std::move(family), problem.intercept, problem.penalty};
  };
  const double tolerance = std::max(options.tolerance, 1e-12);
  SolverOptions inner = options;
  inner.provisional = true;
  inner.tolerance = std::max(tolerance, kRough);
  ThetaEstimate theta{first_theta};
  Fit first = fit_model(without_errors(reshaped(counts, theta.value)), inner);
  if (!first.converged) {
    first.log_likelihood = kNaN;
    return first;
  }

  inner.start = std::move(first.params);
  bool settled = false;
  // Each round leaves a part of the last one's change, which is about parameters / rows.
  const double least_rate = static_cast<double>(4 * problem.size()) /
                            static_cast<double>(counts.weights().positive_rows());
  double change = kInfinity;
  for (int round = 0; round < kMaxRounds && !settled; ++round) {
    const double before = theta.value;
    theta = best_theta(problem, inner.start, before, inner.tolerance);
    const double last_change =
        std::exchange(change, theta.value == before ? 0 : std::abs(std::log(theta.value / before)));
    const double rate = std::min(1.0, std::max(least_rate, change / last_change));
    settled = round > 0 && change * rate <= 10 * tolerance;
    inner.tolerance = tolerance;
    if (!settled) inner.start = refit(without_errors(reshaped(counts, theta.value)), inner).params;
  }
  options.start = inner.start;
  Fit fit = fit_model(problem.with(with_theta(counts, theta.value)), options);
  fit.shape_error = theta.error;
  fit.converged = fit.converged && settled;
  if (std::isinf(theta.value) || !fit.converged) return fit;

  // The likelihood can have a second peak at the Poisson limit.
  const Problem limit = problem.with(with_theta(counts, kInfinity));
  inner.tolerance = kRough;
  const double own = fit.log_likelihood - (fit.history.back() - fit.loss);
  if (reached(*limit.family, refit(without_errors(limit.family), inner)) <= own) return fit;
  return fit_model(limit, options);
}

}  // namespace lmfast
