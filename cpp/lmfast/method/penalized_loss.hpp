// The objective of every likelihood model: a loss over a design, plus a ridge.
#pragma once

#include "lmfast/method/solution.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/problem/ridge.hpp"
#include "lmfast/solver/objective.hpp"

namespace lmfast {

class PenalizedLoss final : public Objective {
 public:
  // Unless `bounded`, a point that classifies every row rightly is reported as unbounded.
  PenalizedLoss(const Design& design, const Loss& loss, const Ridge& ridge, bool bounded);

  void insist_on_full_hessians() { curvature_ = Curvature::full; }

  Evaluation evaluate(const Vector& point, bool with_hessian) override;
  [[nodiscard]] double hessian_cost() const override;
  [[nodiscard]] bool hessian_is_rough() const override { return curvature_ == Curvature::by_class; }
  [[nodiscard]] double penalty(const Vector& point) const;

  // Converts a solver's summary to a Solution, whose parameters are still those of this design.
  [[nodiscard]] Solution solution(SolverSummary summary, Solver solver) const {
    return {.params = shaped(summary.point),
            .loss = summary.history.back() - penalty(summary.point),
            .history = std::move(summary.history),
            .converged = summary.stop == Stop::converged,
            .solver = solver};
  }

  [[nodiscard]] Eigen::Map<const Matrix> shaped(const Vector& point) const {
    return {point.data(), design_.cols(), loss_.width()};
  }

 private:
  [[nodiscard]] bool picks_heavy_rows() const { return may_pick_rows_ && hessian_is_rough(); }
  [[nodiscard]] bool slow() const { return evaluations_ > 100; }
  [[nodiscard]] Matrix penalty_gradient(const Vector& point) const;
  [[nodiscard]] std::optional<Preconditioner> factor(Matrix hessian, const Vector& point,
                                                     const Vector& gradient) const;

  const Design& design_;
  const Loss& loss_;
  const Ridge& ridge_;
  Matrix coupling_;
  bool bounded_;
  Curvature curvature_;
  Precision precision_;
  bool may_pick_rows_ = false;
  int evaluations_ = 0;
};

}  // namespace lmfast
