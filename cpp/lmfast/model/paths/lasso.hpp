// Any loss with an elastic net, for one penalty after another.
//
// Most parameters stay zero, so the solver works on those in use and the likeliest of the rest. One
// pass then checks the optimality condition of all the others, and brings in any that fail it.
#pragma once

#include "lmfast/model/columns/penalty.hpp"
#include "lmfast/model/paths/working_set.hpp"

namespace lmfast {

struct LassoSolution {
  Matrix params;  // in working coordinates; for softmax, a column for every class
  double loss = 0;
  std::vector<double> history;
  bool converged = false;
  Index rank = 0;   // the independent columns in use, with the intercept
  Indices aliased;  // columns among which the minimiser is not unique
};

// Fills in the params, rank and aliased columns from a minimiser over some `variables`.
void settle_ties(const Ties& ties, const Vector& point, const Indices& variables,
                 const WorkingPenalty& penalty, bool intercept, LassoSolution& solution);

class Lasso {
 public:
  // `start` has a column for each score, or for each class of a softmax.
  Lasso(const Standardized& x, bool intercept, const SmoothLoss& loss,
        const WorkingPenalty& penalty, Matrix start, const ProximalOptions& options);

  LassoSolution solve(Penalty penalty) { return solve(penalty, options_); }

  // The least l1 at which every penalised parameter is zero.
  ZeroingPenalty zeroing_l1();

 private:
  LassoSolution solve(Penalty penalty, ProximalOptions options);
  [[nodiscard]] Vector urgencies(const ElasticNet& net) const;
  [[nodiscard]] bool misses_any(const Vector& urgencies) const;
  void choose_variables(const Vector& urgencies);
  [[nodiscard]] bool holds_all() const { return count_of(set_->variables()) == params_.size(); }

  const Standardized& x_;
  bool intercept_;
  const SmoothLoss& loss_;
  const WorkingPenalty& penalty_;
  ProximalOptions options_;
  Matrix contrasts_;
  Matrix params_;
  Evaluation all_;  // at params_, unless the set holds all the variables
  std::unique_ptr<WorkingSet> set_;
  std::unique_ptr<ProximalNewton> newton_;
};

}  // namespace lmfast
