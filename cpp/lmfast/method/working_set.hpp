// A loss as a function of only some parameters, with the rest at zero.
//
// The parameters are a matrix with a column for each score. Softmax has one for every class here,
// since its L1 penalty is on all of them; the loss sees their contrasts against the first.
#pragma once

#include "lmfast/data/column_store.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/solver/proximal_newton.hpp"

namespace lmfast {

// Converts derivatives for the loss's parameters Θ·contrasts to derivatives for Θ.
inline Evaluation by_scores(const Derivatives& found, const Matrix& contrasts) {
  const Matrix gradient = found.gradient * contrasts.transpose();
  return {
      .value = found.totals.loss, .gradient = flat(gradient), .curvature = found.totals.curvature};
}

class WorkingSet final : public ModelledObjective {
 public:
  // `variables` index the parameters in column order, and rise. The loss's own parameters are
  // these times `contrasts`.
  WorkingSet(const Standardized& x, bool intercept, const Loss& loss, const Matrix& contrasts,
             Indices variables);

  [[nodiscard]] const Indices& variables() const { return variables_; }

  Evaluation evaluate(const Vector& point, bool with_hessian) override;
  [[nodiscard]] std::unique_ptr<Quadratic> expand(const Vector& point, bool precise) const override;
  [[nodiscard]] double hessian_cost() const override;

  // Whether the rows tell apart columns that the Hessian took for dependent.
  [[nodiscard]] bool breaks(const Ties& ties, const Weights& weights) const;

  // Evaluates the loss with its gradient for all the parameters, not just the working set.
  [[nodiscard]] Evaluation evaluate_all(const Vector& point) const;

 private:
  void select_sparse_columns(const Standardized& x, bool intercept);
  [[nodiscard]] Matrix loss_params(const Vector& point) const;

  [[nodiscard]] Matrix gram_share(Index gram) const;
  [[nodiscard]] std::unique_ptr<Quadratic> expand_as_root(const Vector& point) const;
  [[nodiscard]] std::unique_ptr<Quadratic> expand_by_columns(const Vector& point) const;

  InputDesign whole_;
  const Loss& loss_;
  const Matrix& contrasts_;
  Indices variables_;
  bool keeps_columns_;
  Indices columns_;               // the columns of the whole design that the variables use
  Indices places_;                // each variable's index in a matrix of those columns by scores
  Matrix copy_;                   // a copy of those columns, if it is small
  std::unique_ptr<Table> table_;  // or a copy of their sparse entries
  Standardized copied_;
  std::unique_ptr<Design> design_;
  std::unique_ptr<ColumnStore> store_;  // if keeps_columns_
};

}  // namespace lmfast
