#include "lmfast/solver/proximal_newton.hpp"

#include "lmfast/base/thread_pool.hpp"
#include "lmfast/solver/line_search.hpp"

namespace lmfast {

namespace {

// Decides from the steps so far whether the next one ends within the tolerance.
class Finish {
 public:
  enum class Verdict : std::uint8_t { go_on, done, needs_fresh_hessians };

  // `stationary` says that the subgradient is small too. A far-out row's curvature can make steps
  // tiny when it is not; Newton's method then crawls, moving that row's score by 1 each time.
  Verdict observe(double size, double tolerance, bool flat, bool stationary, bool fresh,
                  double worst_step, double last_worst_step) {
    const double last_ratio = ratio_;
    ratio_ = size_ > 0 ? size / size_ : 1;
    size_ = size;
    flat_steps_ = flat ? flat_steps_ + 1 : 0;
    fresh_steps_ = fresh ? fresh_steps_ + 1 : 0;
    const double rate =
        size < 1e-3 * tolerance ? 0 : std::min(std::max({ratio_, last_ratio, size}), 0.99);
    if (size * rate > tolerance * (1 - rate) && flat_steps_ <= 8) return Verdict::go_on;
    const bool crawling = worst_step / last_worst_step > 0.5;
    return stationary || (fresh_steps_ > 1 && !crawling) ? Verdict::done
                                                         : Verdict::needs_fresh_hessians;
  }

  [[nodiscard]] double ratio() const { return ratio_; }

 private:
  double size_ = 0;
  double ratio_ = 1;
  int flat_steps_ = 0;  // consecutive steps whose fall is lost in rounding
  int fresh_steps_ = 0;
};

}  // namespace

// Where probabilities have saturated, curvature vanishes and Newton's step is huge. Levenberg
// damping adds a ridge about the present point, in proportion to the subgradient.
bool ProximalNewton::solve_model(ElasticNet penalty, double unit) {
  given_gradient_ = here_.gradient;
  if (damping_ > 0) {
    double violation = 0;
    for (Index j = 0; j < point_.size(); ++j)
      violation =
          std::max(violation, std::abs(penalty.subgradient(j, point_[j], here_.gradient[j])));
    const double stiffness = damping_ * violation / (10 * unit);
    penalty.ridge.array() += stiffness;
    given_gradient_ -= stiffness * point_;
  }
  return descent_->minimize(point_, given_gradient_, std::move(penalty),
                            unit * std::sqrt(here_.curvature), looseness_);
}

ProximalNewton::Proposal ProximalNewton::propose(const Vector& target,
                                                 const ElasticNet& penalty) const {
  Proposal proposal{target - point_};
  const Vector& step = proposal.step;
  double curvature = 0;  // stepᵀ·H·step
  double alone = 0;      // the largest Hⱼⱼ·stepⱼ²
  for (Index j = 0; j < step.size(); ++j) {
    const double subgradient = std::abs(penalty.subgradient(j, point_[j], here_.gradient[j]));
    if (subgradient > proposal.violation)
      std::tie(proposal.violation, proposal.worst) = std::pair(subgradient, j);
    if (step[j] == 0) continue;
    curvature += step[j] * (descent_->model().slope(j) - given_gradient_[j]);
    alone = std::max(alone, descent_->model().curvature(j) * square(step[j]));
  }
  const double slope = here_.gradient.dot(step);
  proposal.smooth_change = slope + (curvature / 2);
  proposal.promised = slope + penalty.change(point_, target);
  proposal.size = alone > 0 ? std::sqrt(std::max(curvature, alone) / here_.curvature) : 0;
  return proposal;
}

ProximalSummary ProximalNewton::minimize(const ElasticNet& penalty,
                                         const ProximalOptions& options) {
  constexpr double kFreshRate = 3e-3;    // the share of the error left by a step with a new Hessian
  constexpr double kHessianLimit = 1e9;  // a condition number
  ProximalSummary summary{.history = {here_.value + penalty.value(point_)}};
  Finish finish;
  Vector last_step = Vector::Zero(point_.size());
  for (Index tries = 0; count_of(summary.history) <= options.max_iterations &&
                        tries < (3 * count_of(summary.history)) + 50;
       ++tries) {
    poll_for_cancellation();
    const bool fresh = !descent_ || waste_ >= function_.hessian_cost();
    if (fresh) {
      descent_.reset();
      descent_ = std::make_unique<CoordinateDescent>(function_.expand(point_, precise_));
      waste_ = 0;
    }
    // A failed step is tried again with a fresh Hessian, and then with a precise one.
    const auto escalate = [&] {
      waste_ = kInfinity;
      return !fresh || !std::exchange(precise_, true);
    };
    const bool solved = solve_model(penalty, options.unit);
    if (!precise_ && (!solved || descent_->condition() > kHessianLimit) && escalate()) continue;

    const Vector& target = descent_->point();
    const Proposal next = propose(target, penalty);
    // The model is only as good as the step is short, so there is no gain in solving it better.
    looseness_ = std::clamp(std::sqrt(next.size / options.unit), 0.01, 0.2);
    const double value = summary.history.back();
    const bool sound =
        solved &&
        next.promised <= 1e-9 * (value + (kEpsilon * square(options.unit) * here_.curvature));
    const bool stationary =
        next.violation <= std::sqrt(options.tolerance) * options.unit * here_.curvature;
    const auto verdict =
        finish.observe(next.size / options.unit, options.tolerance,
                       -next.promised < 1e-13 * (value - here_.value + here_.scale()), stationary,
                       fresh, next.step[next.worst], last_step[next.worst]);
    const bool done = sound && (next.size == 0 || verdict == Finish::Verdict::done);
    if (done && std::exchange(damping_, 0) > 0) continue;
    if (done) {
      // Where curvature has vanished, even a long step looks small to the model.
      const bool trusted = next.step.lpNorm<Eigen::Infinity>() < 1e-4 * options.unit;
      summary.smooth_value =
          trusted ? here_.value + next.smooth_change : function_.evaluate(target, false).value;
      const double reached = summary.smooth_value + penalty.value(target);
      if (trusted || reached <= value * (1 + 1e-9)) {
        summary.history.push_back(reached);
        summary.point = target;
        summary.converged = true;
        return summary;
      }
    }

    if (verdict == Finish::Verdict::needs_fresh_hessians) waste_ = kInfinity;
    if (!fresh && summary.history.size() > 1)
      waste_ += std::clamp(1 - (std::log(finish.ratio()) / std::log(kFreshRate)), 0.0, 1.0);
    if (next.size > 0.3 * options.unit) waste_ += 1;
    last_step = next.step;
    if ((sound || next.promised < -1e-13 * value) && search(next.step, penalty)) {
      summary.history.push_back(here_.value + penalty.value(point_));
    } else if (needs_damping(next, options.unit, fresh)) {
      damping_ = std::max(1.0, 10 * damping_);
    } else if (!escalate()) {
      break;
    }
  }
  summary.point = point_;
  summary.smooth_value = here_.value;
  return summary;
}

// A model that is nearly flat in some direction can be too wild even to solve: its step may then
// lead uphill, however precise the Hessian is. Only damping cures that.
bool ProximalNewton::needs_damping(const Proposal& next, double unit, bool fresh) const {
  return damping_ < 1e3 && !(next.size <= unit) && (next.promised < 0 || (fresh && precise_));
}

// A step that had to be cut short shows that the model is poor, and calls for more damping.
bool ProximalNewton::search(const Vector& direction, const ElasticNet& penalty) {
  std::optional<Step> step = line_search(function_, point_, here_, direction, false, &penalty);
  if (!step) return false;
  waste_ += step->backtracks;
  if (step->change.norm() < 0.1 * direction.norm()) damping_ = std::max(1.0, 10 * damping_);
  if (step->backtracks == 0) damping_ = damping_ > 1e-4 ? damping_ / 10 : 0;
  if (waste_ < function_.hessian_cost())
    learn(step->change, step->evaluation.gradient - here_.gradient);
  point_ = penalty.nearest(point_ + step->change);
  here_ = std::move(step->evaluation);
  return true;
}

// Applies the BFGS update to the model's Hessian, if it holds one.
void ProximalNewton::learn(const Vector& step, const Vector& gradient_change) {
  Matrix* hessian = descent_->model().hessian();
  if (hessian == nullptr) return;
  Vector expected = Vector::Zero(step.size());
  for (Index j = 0; j < step.size(); ++j) {
    if (step[j] != 0) expected += step[j] * hessian->col(j);
  }
  const double modelled = step.dot(expected);
  const double real = step.dot(gradient_change);
  // There is nothing to learn from an exact model, or from a step that is lost in rounding.
  if (std::min(real, modelled) < 1e-20 * here_.curvature ||
      (gradient_change - expected).norm() < 1e-5 * expected.norm()) {
    return;
  }
  for (Index j = 0; j < step.size(); ++j) {
    hessian->col(j) +=
        ((gradient_change[j] / real) * gradient_change) - ((expected[j] / modelled) * expected);
  }
  descent_->forget_factor();
  if (hessian->diagonal().minCoeff() < 0) waste_ = kInfinity;
}

}  // namespace lmfast
