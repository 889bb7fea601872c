#include "lmfast/solver/proximal_newton.hpp"

#include "lmfast/base/thread_pool.hpp"

namespace lmfast {

ProximalSummary ProximalNewton::minimize(const ElasticNet& penalty,
                                         const ProximalOptions& options) {
  constexpr double kFreshRate = 3e-3;  // what a step with a new Hessian leaves of the error
  constexpr int kMostFlatSteps = 800;  // each moves a far row's score by 1, and e^−800 is 0
  const double tolerance = options.tolerance * options.unit;
  ProximalSummary summary{.history = {here_.value + penalty.value(point_)}};
  double last_size = 0;
  double last_ratio = 1;
  for (int flat_steps = 0; std::ssize(summary.history) <= options.max_iterations;) {
    const bool fresh = !descent_ || waste_ >= function_.hessian_cost();
    if (fresh) {
      descent_.reset();
      descent_ = std::make_unique<CoordinateDescent>(function_.expand(point_));
      waste_ = 0;
    }
    const bool solved = descent_->minimize(point_, here_.gradient, penalty,
                                           options.unit * std::sqrt(here_.curvature));
    const Vector& target = descent_->point();
    const Vector step = target - point_;
    double bend = 0;   // stepᵀ·H·step
    double alone = 0;  // the most of it that one coordinate would make
    double violation = 0;
    for (Index j = 0; j < step.size(); ++j) {
      violation = std::max(violation, std::abs(penalty.pull(j, point_[j], here_.gradient[j])));
      if (step[j] == 0) continue;
      bend += step[j] * (descent_->model().slope(j) - here_.gradient[j]);
      alone = std::max(alone, descent_->model().curvature(j) * square(step[j]));
    }
    const double slope = here_.gradient.dot(step);
    const double promised = slope + penalty.change(point_, target);
    const double size = alone > 0 ? std::sqrt(std::max(bend, alone) / here_.curvature) : 0;
    const double ratio = last_size > 0 ? size / last_size : 1;
    const double rate = size < 1e-3 * tolerance ? 0 : std::min(std::max(ratio, last_ratio), 0.99);
    flat_steps = -promised < 1e-14 * summary.history.back() ? flat_steps + 1 : 0;
    // The curvature of a far-out row can make every step tiny, but not the gradient.
    const bool level = violation <= std::sqrt(options.tolerance) * options.unit * here_.curvature;
    if (alone == 0 || flat_steps > (level ? 8 : kMostFlatSteps) ||
        (level && size * rate <= tolerance * (1 - rate))) {
      summary.smooth_value = here_.value + slope + (bend / 2);
      summary.history.push_back(summary.smooth_value + penalty.value(target));
      summary.point = target;
      summary.converged = solved;
      return summary;
    }

    if (last_size > 0 && !fresh)
      waste_ += std::clamp(1 - (std::log(ratio) / std::log(kFreshRate)), 0.0, 1.0);
    if (size > 0.3 * options.unit) waste_ += 1;
    last_ratio = last_size > 0 ? ratio : 1;
    last_size = size;
    if (search(target, promised, penalty)) {
      summary.history.push_back(here_.value + penalty.value(point_));
    } else if (fresh) {
      break;
    } else {
      descent_.reset();
    }
    poll_for_cancellation();
  }
  summary.point = point_;
  summary.smooth_value = here_.value;
  return summary;
}

// Backtracks from `target` until the objective falls by a part of what was promised.
bool ProximalNewton::search(const Vector& target, double promised, const ElasticNet& penalty) {
  const Vector step = target - point_;
  const double noise = 1e-13 * (here_.value + penalty.value(point_));
  double length = 1;
  for (int trial = 0; trial < 50; ++trial, length *= trial < 4 ? 0.4 : 0.1) {
    Vector next = trial == 0 ? target : Vector(point_ + (length * step));
    Evaluation there = function_.evaluate(next);
    if (!there.finite()) continue;
    // Convexity bounds the rise by the slope at the end, which rounding in the value cannot hide.
    const Vector taken = next - point_;
    const double rise = std::min(there.value - here_.value - noise, there.gradient.dot(taken));
    if (rise + penalty.change(point_, next) > 1e-4 * length * promised) continue;
    if (trial > 0) waste_ += trial;
    if (waste_ < function_.hessian_cost()) learn(taken, there.gradient - here_.gradient);
    point_ = std::move(next);
    here_ = std::move(there);
    return true;
  }
  return false;
}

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
