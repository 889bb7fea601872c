#include "lmfast/fit/theta.hpp"

#include "lmfast/family/negative_binomial.hpp"
#include "lmfast/family/poisson.hpp"
#include "lmfast/fit/absorbed.hpp"
#include "lmfast/fit/fit.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

using simd::Packet;

// Beyond this multiple of the mean count, θ changes no variance in its first seven digits.
constexpr double kPoissonLimit = 1e7;
constexpr Index kFewRowsPerParameter = 15;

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
  const RowValues fitted = fitted_scores(problem, params);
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
  return {theta};  // The caller sees that it has moved, and asks again.
}

// Makes the family without reading y again, so it has no likelihood.
std::shared_ptr<const Family> reshaped(const Family& counts, double theta) {
  Response response = counts.response();
  response.shape = theta;
  if (std::isinf(theta)) return std::make_shared<Poisson>(response);
  return std::make_shared<NegativeBinomial>(response);
}

double penalized_likelihood(const Fit& fit) {
  return fit.log_likelihood - (fit.history.back() - fit.loss);
}

// Its fourth root is a smooth stand-in for the largest count.
double sum_of_fourth_powers(const ArrayView& counts, const Weights& weights) {
  if (Source* source = counts.source()) return source->run<sum_of_fourth_powers>(counts, weights);
  return sum_over_rows(weights, 8, std::array{counts},
                       [](Packet y) { return std::array{y * y * y * y}; })[0];
}

// Climbs the likelihood from a given θ to the nearest peak.
class ThetaSearch {
 public:
  ThetaSearch(const Problem& problem, const SolverOptions& options)
      : problem_(problem), options_(options), tolerance_(std::max(options.tolerance, 1e-12)) {}

  // A rough fit for this θ, from the caller's start.
  [[nodiscard]] Fit begin(double theta) const {
    SolverOptions rough = inner(options_.start, kRough);
    rough.provisional = problem_.effects == nullptr || options_.provisional;
    return fit_model(bare(theta), rough);
  }

  // The θ that suits a rough Poisson fit, sought from the limit downwards.
  [[nodiscard]] double from_limit(const Matrix& near) const {
    return best_theta(problem_, refit(kInfinity, near, kRough).params, kInfinity, kRough).value;
  }

  // Tries θ in steps of half a decade, and climbs each peak among them that `best` is not on. The
  // steps end where even a perfect fit would be less likely than `best`.
  [[nodiscard]] Fit highest_peak(Fit best) const {
    const Family& counts = *problem_.family;
    const double step = std::sqrt(10.0);
    const double scale = counts.weights().scale();
    double last_height = -kInfinity;
    bool was_rising = false;
    Matrix last = best.params;
    const double top = 100 * std::pow(sum_of_fourth_powers(counts.y(), counts.weights()), 0.25);
    for (int k = 0; k < 60; ++k) {
      const double theta = top / std::pow(step, k);
      const std::shared_ptr<const Family> family = with_theta(counts, theta);
      Solution found = refit(theta, last, 1e-6);
      const double height = family->log_likelihood(found.history.back() / scale);
      if (was_rising && height <= last_height &&
          std::abs(std::log(step * theta / best.shape)) > 1) {
        Fit other = climb(step * theta, last);
        if (other.converged && penalized_likelihood(other) > penalized_likelihood(best))
          best = std::move(other);
      }
      was_rising = k == 0 ? std::isfinite(best.shape) : height > last_height;
      last_height = height;
      last = std::move(found.params);
      if (!was_rising && family->log_likelihood(0) < penalized_likelihood(best)) break;
    }
    return best;
  }

  // `params` need fit this θ only roughly.
  [[nodiscard]] Fit climb(double first_theta, Matrix params) const {
    constexpr int kMaxRounds = 500;
    // Each round leaves a part of the last one's change, which is about parameters / rows.
    const double least_rate = static_cast<double>(4 * params.size()) /
                              static_cast<double>(problem_.weights().positive_rows());
    ThetaEstimate theta{first_theta};
    double change = kInfinity;
    bool settled = false;
    for (int round = 0; round < kMaxRounds && !settled; ++round) {
      const double before = theta.value;
      theta = best_theta(problem_, params, before, round == 0 ? kRough : tolerance_);
      const double last_change = std::exchange(
          change, theta.value == before ? 0 : std::abs(std::log(theta.value / before)));
      const double rate = std::min(1.0, std::max(least_rate, change / last_change));
      settled = round > 0 && change * rate <= 10 * tolerance_;
      if (!settled) params = refit(theta.value, params, tolerance_).params;
    }
    SolverOptions last = options_;
    last.start = std::move(params);
    Fit fit = fit_model(problem_.with(with_theta(*problem_.family, theta.value)), last);
    fit.shape_error = theta.error;
    fit.converged = fit.converged && settled;
    return fit;
  }

 private:
  static constexpr double kRough = 1e-2;

  [[nodiscard]] Problem bare(double theta) const {
    return {problem_.x,
            reshaped(*problem_.family, theta),
            problem_.intercept,
            problem_.penalty,
            {},
            problem_.effects};
  }

  [[nodiscard]] SolverOptions inner(const Matrix& start, double tolerance) const {
    SolverOptions own = options_;
    own.start = start;
    own.tolerance = std::max(tolerance, tolerance_);
    own.provisional = true;
    return own;
  }

  // The start is too good to need a null model to fall back on.
  [[nodiscard]] Solution refit(double theta, const Matrix& start, double tolerance) const {
    const Problem fixed = bare(theta);
    const NullModel none{fixed.family->null_model(fixed.intercept).intercepts,
                         std::numeric_limits<double>::max()};
    if (fixed.effects != nullptr) return solve_absorbed(fixed, none, inner(start, tolerance));
    PenaltyGrid once;
    return std::move(solve(fixed, none, inner(start, tolerance), once)[0]);
  }

  const Problem& problem_;
  const SolverOptions& options_;
  double tolerance_;
};

}  // namespace

std::shared_ptr<const Family> with_theta(const Family& counts, double theta) {
  const Observations data{.y = counts.y(), .offset = counts.offset(), .shape = theta};
  return find_family(std::isinf(theta) ? "poisson" : "negative_binomial")
      .make(data, counts.weights());
}

// Small and large counts can each favour their own θ, so the likelihood can have several peaks.
// They are searched for if the rows are so few that the coefficients might fit the large counts
// exactly, or if the Poisson limit leads to another peak than the first climb did.
Fit fit_with_theta(const Problem& problem, const SolverOptions& options, double first_theta) {
  const ThetaSearch search(problem, options);
  Fit fit = search.begin(first_theta);
  if (fit.converged) fit = search.climb(first_theta, fit.params);
  if (!fit.converged) return fit;
  const bool few_rows = problem.weights().positive_rows() <= kFewRowsPerParameter * problem.size();
  if (!few_rows && std::abs(std::log(search.from_limit(fit.params) / fit.shape)) < 0.5) return fit;
  return search.highest_peak(std::move(fit));
}

}  // namespace lmfast
