#include "lmfast/model/matrix_free.hpp"

#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/model/penalized_loss.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/solver/quasi_newton.hpp"

namespace lmfast {
namespace {

// In place of the Hessian it gives the diagonal of the centred columns, coupled as the ridge is.
class DiagonallyScaled final : public Objective {
 public:
  DiagonallyScaled(const Regressors& x, const SmoothLoss& loss)
      : x_(x),
        loss_(loss),
        design_(x.intercept(), x.columns()),
        ridge_{x.ridge()},
        plain_(design_, loss, ridge_, true) {}

  Evaluation evaluate(const Vector& point, bool with_hessian) override {
    Evaluation result = plain_.evaluate(point, false);
    if (with_hessian && result.finite()) result.hessian = metric(plain_.shaped(point));
    return result;
  }
  [[nodiscard]] double hessian_cost() const override { return 2; }
  [[nodiscard]] bool hessian_is_rough() const override { return true; }
  [[nodiscard]] double penalty(const Vector& point) const { return plain_.penalty(point); }

 private:
  [[nodiscard]] Metric metric(const Matrix& params) const {
    const Index width = loss_.width();
    const Matrix roots = row_derivatives(design_, loss_, params, Curvature::by_class).roots;
    const Vector bends = roots.cwiseAbs2().rowwise().sum() / static_cast<double>(width);
    const Weights weights(bends.size(), ArrayView::of(bends));
    const Matrix moments = column_moments(design_, weights) / weights.scale();
    Vector means = Vector::Zero(x_.size());
    if (x_.intercept() && moments(0, 0) > 0) {
      means = moments.col(0) / moments(0, 0);
      means[0] = 0;
    }
    const Vector diagonal =
        (moments.col(1) - means.cwiseProduct(moments.col(0))).cwiseMax(0) + x_.ridge();
    const Vector inverses = (diagonal.array() > 0).select(diagonal.cwiseInverse(), 0);
    const Matrix uncouple =
        cholesky(loss_.ridge_coupling()).solve_many(Matrix::Identity(width, width));
    const auto solve = [means, inverses, uncouple, width](const Vector& v) {
      Matrix step(means.size(), width);
      for (Index k = 0; k < width; ++k) {
        const auto gradient = v.segment(k * means.size(), means.size());
        step.col(k) = (gradient - (gradient[0] * means)).cwiseProduct(inverses);
        step(0, k) -= means.dot(step.col(k));
      }
      if (width > 1) step *= uncouple;
      return Vector(flat(step));
    };
    return {solve, diagonal.replicate(width, 1), 1};
  }

  const Regressors& x_;
  const SmoothLoss& loss_;
  InputDesign design_;
  Ridge ridge_;
  PenalizedLoss plain_;
};

}  // namespace

MatrixFreeFit fit_matrix_free(const Regressors& x, const SmoothLoss& loss, const Matrix& start,
                              double tolerance, int max_iterations) {
  DiagonallyScaled objective(x, loss);
  QuasiNewtonOptions options;
  options.tolerance = tolerance;
  options.max_iterations = max_iterations;
  options.most_flat_steps = max_iterations;  // slow steps go on long after the value looks flat
  SolverSummary summary = minimize(objective, flat(start), options);
  if (summary.stop == Stop::not_finite || !summary.point.allFinite()) {
    require_finite(x.columns().values, "X");
    refuse_overflow();
  }
  MatrixFreeFit fit{start, summary.history.back() - objective.penalty(summary.point),
                    std::move(summary.history), summary.stop == Stop::converged};
  flat(fit.params) = summary.point;
  return fit;
}

}  // namespace lmfast
