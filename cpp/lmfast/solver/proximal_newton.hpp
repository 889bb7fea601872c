// Proximal Newton (Lee, Sun and Saunders, 2014) for a smooth convex function plus an elastic net.
// Each step goes to the minimiser of a quadratic model plus the penalty. The model's Hessian is
// corrected by BFGS, lasts from one penalty to the next, and is retaken once the extra passes that
// it has caused would have paid for a new one.
#pragma once

#include "lmfast/solver/coordinate_descent.hpp"
#include "lmfast/solver/objective.hpp"

namespace lmfast {

// An objective that gives its Hessian as a quadratic model, on which coordinate descent can run.
class ModelledObjective : public Objective {
 public:
  // `precise` asks for a costlier form that copes with worse conditioning.
  [[nodiscard]] virtual std::unique_ptr<Quadratic> expand(const Vector& point,
                                                          bool precise) const = 0;
};

struct ProximalOptions {
  double tolerance = 1e-8;  // on the error that remains, as a step_size() in units of `unit`
  double unit = 1;          // the size of a score
  int max_iterations = kMaxIterations;
};

struct ProximalSummary {
  Vector point;
  double smooth_value = 0;
  std::vector<double> history;  // the whole objective, at the start and after each iteration
  bool converged = false;
};

class ProximalNewton {
 public:
  ProximalNewton(ModelledObjective& function, Vector start, Evaluation at_start)
      : function_(function), point_(std::move(start)), here_(std::move(at_start)) {}

  ProximalSummary minimize(const ElasticNet& penalty, const ProximalOptions& options);

  // From now on, uses only the precise form of the Hessian.
  void become_precise() {
    waste_ = kInfinity;
    precise_ = true;
  }

  [[nodiscard]] bool is_precise() const { return precise_; }

  // Describes the minimisers that tie with the last one found.
  [[nodiscard]] Ties ties() { return descent_ ? descent_->ties() : Ties{}; }

 private:
  // The step to the model's minimiser.
  struct Proposal {
    Vector step;
    double smooth_change = 0;  // by the model
    double promised = 0;       // the fall that the slope and the penalty alone would give
    double size = 0;
    double violation = 0;  // the largest entry of the subgradient
    Index worst = 0;       // the index of that entry
  };

  bool solve_model(ElasticNet penalty, double unit);
  [[nodiscard]] Proposal propose(const Vector& target, const ElasticNet& penalty) const;
  [[nodiscard]] bool needs_damping(const Proposal& next, double unit, bool fresh) const;
  bool search(const Vector& direction, const ElasticNet& penalty);
  void learn(const Vector& step, const Vector& gradient_change);

  ModelledObjective& function_;
  Vector point_;  // the last point evaluated; a minimiser is one small step beyond it
  Evaluation here_;
  std::unique_ptr<CoordinateDescent> descent_;
  Vector given_gradient_;  // the gradient that the model was given
  bool precise_ = false;
  double damping_ = 0;
  double looseness_ = 0.2;  // for a model that is solved by iterating
  double waste_ = 0;        // evaluations that a fresh Hessian would have saved
};

}  // namespace lmfast
