#include "lmfast/solver/quasi_newton.hpp"

#include "lmfast/base/thread_pool.hpp"
#include "lmfast/solver/lbfgs_memory.hpp"
#include "lmfast/solver/line_search.hpp"

namespace lmfast {
namespace {

// With this many parameters, a long memory costs as much as the passes that it saves.
constexpr Index kManyParameters = 20000;

// Watches the Newton decrement fall, to predict what the next step will leave.
class Progress {
 public:
  // `age` counts the steps taken with this preconditioner; `fresh` says it is this point's Hessian.
  void observe(double decrement, double size, const Vector& step,
               const Preconditioner& preconditioner, int age, bool fresh) {
    const double ratio = decrement_ > 0 ? decrement / decrement_ : 0;
    longest_ = step.lpNorm<Eigen::Infinity>();
    if (fresh) {
      const double quadratic = std::max({3 * size, longest_, preconditioner.error});
      expected_ = std::min(size, 0.2);
      cautious_ = was_fresh_ ? std::max(quadratic, square(ratio)) : quadratic;
    } else if (age == 0) {
      expected_ = std::min(preconditioner.error, 0.2);
      cautious_ = 1;
    } else {
      // A running geometric mean, since BFGS gains unevenly.
      const double share = 1.0 / std::min(age, 4);
      expected_ = std::pow(ratio, share) * std::pow(expected_, 1 - share);
      cautious_ = age == 1 ? 2 * ratio : std::max(ratio, ratio_);
    }
    steady_ = std::abs(ratio - 1) < 0.1 ? steady_ + 1 : 0;
    stagnant_ = decrement < least_decrement_ ? 0 : stagnant_ + 1;
    least_decrement_ = std::min(least_decrement_, decrement);
    decrement_ = decrement;
    size_ = size;
    ratio_ = ratio;
    was_fresh_ = fresh;
  }

  // Whether the proposed step will end within the tolerance, or rounding allows no more.
  [[nodiscard]] bool finishing(double tolerance) const {
    const double rate = std::min(cautious_, 0.97);
    // A coefficient with next to no curvature has a small size for any step, so steps count too.
    const double length = std::max(size_, longest_ / 100);
    return length * rate / (1 - rate) <= tolerance || (size_ < 1e-9 && stagnant_ > 8) ||
           (size_ < 1e-14 && rate < 0.1);
  }

  // Compares the passes left at the present rate with those left after a new Hessian, whose rate
  // is about its distance from the optimum.
  [[nodiscard]] bool hessian_pays(double cost, double least_rate, double tolerance) const {
    const double rate = std::clamp(expected_, 1e-10, 0.98);
    const double next_size = std::min(size_ * rate, 1.0);
    const auto passes_at = [&](double r) {
      return std::ceil(std::log(std::max(tolerance, 1e-14) / next_size) / std::log(r));
    };
    return cost + passes_at(std::max(std::min(2 * next_size, 0.2), least_rate)) < passes_at(rate);
  }

  [[nodiscard]] bool crawling() const { return steady_ > 8; }
  [[nodiscard]] double size() const { return size_; }

 private:
  double decrement_ = 0;
  double least_decrement_ = kInfinity;
  double size_ = kInfinity;
  double longest_ = 0;  // the largest coordinate of the step
  double ratio_ = 0;
  double expected_ = 1;  // the error after the step over the error before it
  double cautious_ = 1;
  int stagnant_ = 0;  // steps since the least decrement
  int steady_ = 0;    // consecutive steps that barely changed the decrement
  bool was_fresh_ = false;
};

class QuasiNewton {
 public:
  QuasiNewton(Objective& objective, const QuasiNewtonOptions& options, Index size)
      : objective_(objective),
        options_(options),
        preconditioner_(options.preconditioner.value_or(Preconditioner{})),
        memory_(size > kManyParameters ? kShortMemory : options.memory) {}

  SolverSummary run(Vector start) {
    move_to(start, objective_.evaluate(start, !options_.preconditioner));
    if (options_.max_iterations > 0 && std::isfinite(options_.fallback_value) &&
        !(here().value <= 2 * options_.fallback_value)) {
      move_to(options_.fallback_start,
              objective_.evaluate(options_.fallback_start, !options_.preconditioner));
    }
    std::optional<Stop> stop;
    while (!(stop = iterate())) poll_for_cancellation();
    summary_.stop = *stop;
    if (*stop != Stop::converged) summary_.point = summary_.evaluated_point;
    return std::move(summary_);
  }

 private:
  [[nodiscard]] const Evaluation& here() const { return summary_.evaluation; }

  std::optional<Stop> iterate() {
    if (!here().finite()) return Stop::not_finite;
    if (here().unbounded) return Stop::unbounded;
    if (options_.known_unbounded && count_of(summary_.history) == next_check_) {
      if (options_.known_unbounded(summary_.evaluated_point, next_check_)) return Stop::unbounded;
      next_check_ *= 4;
    }
    if (std::ssize(summary_.history) > options_.max_iterations) return Stop::iteration_limit;

    const Vector direction = memory_.direction(here().gradient, preconditioner_);
    const double decrement_squared = std::max(0.0, -here().gradient.dot(direction));
    summary_.decrement_squared = decrement_squared;
    progress_.observe(std::sqrt(decrement_squared),
                      step_size(direction, decrement_squared, preconditioner_, here().curvature),
                      direction, preconditioner_, age_, fresh_);
    // Along a separating direction the value goes flat while the steps never shrink.
    flat_steps_ = decrement_squared < 1e-14 * here().scale() ? flat_steps_ + 1 : 0;
    if (progress_.finishing(options_.tolerance) || lost_in_noise(decrement_squared) ||
        flat_steps_ > (progress_.crawling() ? 8 : options_.max_flat_steps)) {
      summary_.point = summary_.evaluated_point + direction;
      summary_.history.push_back(here().value - (decrement_squared / 2));  // exact to rounding
      return Stop::converged;
    }

    std::optional<Step> step =
        line_search(objective_, summary_.evaluated_point, here(), direction, wants_hessian());
    if (!step && fresh_) return Stop::stalled;
    if (!step) {
      move_to(summary_.evaluated_point, objective_.evaluate(summary_.evaluated_point, true));
      return std::nullopt;
    }
    const Vector point = summary_.evaluated_point + step->change;
    if (!step->evaluation.hessian) {
      // Curvature changes with the scores, so the preconditioner ages by the distance travelled.
      preconditioner_.error += progress_.size();
      travelled_ += progress_.size();
      memory_.remember(std::move(step->change), step->evaluation.gradient - here().gradient);
    }
    ++age_;
    move_to(point, std::move(step->evaluation));
    return std::nullopt;
  }

  // Whether many consecutive steps, and the next one, gain less than the error of the value.
  [[nodiscard]] bool lost_in_noise(double decrement_squared) const {
    const Index earlier = count_of(summary_.history) - 1 - options_.max_flat_steps;
    return earlier >= 0 &&
           std::max(summary_.history[earlier] - here().value, decrement_squared) < here().noise;
  }

  [[nodiscard]] bool wants_hessian() const {
    constexpr int kRarely = 200;
    constexpr double kRoughRate = 0.5;
    const double cost = objective_.hessian_cost();
    if (options_.refresh == Refresh::always) return true;
    if (options_.refresh == Refresh::rarely) return age_ >= kRarely;
    if (!objective_.hessian_is_rough())
      return age_ >= kRarely || progress_.hessian_pays(cost, 0, options_.tolerance);
    // Another preconditioner from about the same point would be no better than this one.
    // And each one wipes the memory, which is worth more once the first few have been taken.
    const double least_age = std::max(cost / 3, 8.0 * std::min(summary_.hessians, 3));
    return travelled_ > 0.5 && age_ > least_age &&
           progress_.hessian_pays(cost, kRoughRate, options_.tolerance);
  }

  void move_to(const Vector& point, Evaluation evaluation) {
    fresh_ = evaluation.hessian.has_value();
    if (evaluation.hessian) {
      preconditioner_ = std::move(*evaluation.hessian);
      memory_.clear();
      age_ = 0;
      travelled_ = 0;
      ++summary_.hessians;
    }
    summary_.history.push_back(evaluation.value);
    summary_.evaluated_point = point;
    summary_.evaluation = std::move(evaluation);
  }

  Objective& objective_;
  const QuasiNewtonOptions& options_;
  Preconditioner preconditioner_;
  LbfgsMemory memory_;
  Progress progress_;
  SolverSummary summary_;
  int age_ = 0;
  double travelled_ = 0;  // since the last Hessian
  Index next_check_ = 40;
  int flat_steps_ = 0;
  bool fresh_ = false;
};

}  // namespace

SolverSummary minimize(Objective& objective, Vector start, const QuasiNewtonOptions& options) {
  QuasiNewton solver(objective, options, start.size());
  return solver.run(std::move(start));
}

SolverSummary resume(Objective& objective, const SolverSummary& earlier, Vector start,
                     QuasiNewtonOptions options) {
  options.max_iterations -= static_cast<int>(earlier.history.size()) - 1;
  SolverSummary more = minimize(objective, std::move(start), options);
  more.history.insert(more.history.begin(), earlier.history.begin(), earlier.history.end() - 1);
  if (more.stop == Stop::stalled) more.stop = earlier.stop;
  return more;
}

}  // namespace lmfast
