// Minimises a quadratic plus an elastic net, within any bounds.
//
// Coordinate descent, as in glmnet (Friedman, Hastie and Tibshirani, 2010), finds the support and
// its signs quickly, but is slow to converge if columns are correlated. With the signs fixed the
// objective is a plain quadratic, which after a few sweeps is solved outright. The two alternate
// until no variable at zero or on a bound violates its KKT condition. The support's factor is kept
// for nearby problems.
#pragma once

#include <memory>

#include "lmfast/linalg/active_factor.hpp"
#include "lmfast/solver/elastic_net.hpp"
#include "lmfast/solver/quadratic.hpp"
#include "lmfast/solver/stale_ridge.hpp"
#include "lmfast/solver/ties.hpp"

namespace lmfast {

// Up to this many variables, a factor is worth forming once conjugate gradients prove slow.
inline constexpr Index kMaxToFactor = 4000;

class CoordinateDescent {
 public:
  explicit CoordinateDescent(std::unique_ptr<Quadratic> model) : model_(std::move(model)) {}

  [[nodiscard]] Quadratic& model() { return *model_; }
  void forget_factor() {
    factor_ = {};
    unsettled_ = true;
  }

  // Starts at `start`, which must be within the bounds, where the quadratic has this gradient.
  // `size` is the norm of the response, by which rounding is judged. Returns whether the optimum
  // was reached; if not, the Hessian may be too ill-conditioned, and a RootQuadratic would do
  // better. Without a Hessian to factor, it stops once the violations of optimality have shrunk by
  // `looseness`.
  bool minimize(Vector start, const Vector& gradient, ElasticNet penalty, double size,
                double looseness = 0);
  [[nodiscard]] const Vector& point() const { return point_; }

  // Estimates the condition number of the equilibrated Hessian on the support.
  [[nodiscard]] double condition();

  // Describes the other minimisers, if the Hessian can be factored.
  [[nodiscard]] Ties ties();

 private:
  [[nodiscard]] double curvature(Index j) const { return model_->curvature(j) + penalty_.ridge[j]; }
  [[nodiscard]] double subgradient(Index j) const {
    return penalty_.subgradient(j, point_[j], model_->slope(j));
  }
  [[nodiscard]] double noise(Index j) const { return noise_ * std::sqrt(model_->curvature(j)); }
  [[nodiscard]] Vector descent(const Indices& among) const;
  [[nodiscard]] bool is_pinned(Index j) const { return penalty_.is_pinned(j, point_[j]); }
  [[nodiscard]] Indices support() const {
    return indices_where(point_.size(), [&](Index j) { return !is_pinned(j); });
  }
  [[nodiscard]] std::vector<Interval> pieces(const Indices& among) const;
  [[nodiscard]] Vector pattern() const;
  [[nodiscard]] double worst_violation() const;
  void set(Index j, double value);
  void set_all(const Indices& among, const Vector& values);

  Index sweep(bool skip_members);
  void sweep_until_steady(bool at_start);
  bool solve_until_signs_hold();
  bool solve_on_support();
  bool solve_by_gradients(const Indices& support, Index max_steps);
  void solve_by_factor(bool exactly);
  [[nodiscard]] bool factor_can_serve(const Vector& ridge);
  [[nodiscard]] bool is_stale() const { return !stale_.changes(factor_, penalty_.ridge).isZero(0); }
  [[nodiscard]] Vector member_norms() const;
  [[nodiscard]] double total_violation() const;

  void append(Index j, const ActiveFactor::Explained& column);
  void drop_pinned();
  void update_factor();
  void admit(Index j);

  bool enter_best();
  [[nodiscard]] ActiveFactor::Explained explain(const ActiveFactor& factor, Index j) const;
  [[nodiscard]] bool can_factor() const {
    return model_->hessian() != nullptr || model_->root() != nullptr;
  }

  std::unique_ptr<Quadratic> model_;
  ElasticNet penalty_;
  Vector point_;
  ActiveFactor factor_;
  StaleRidge stale_;
  double total_slack_ = 0;    // what may be left of the squared violations, if there is no factor
  double noise_ = 0;          // the rounding error of a slope, for a column of norm 1
  bool unsettled_ = false;    // the Hessian changes between calls, so a factor would not last
  bool crossed_ = false;      // the last step of conjugate gradients changed a sign
  Index gradient_steps_ = 0;  // in this call
  bool stiff_ = false;        // conjugate gradients have failed on it
};

}  // namespace lmfast
