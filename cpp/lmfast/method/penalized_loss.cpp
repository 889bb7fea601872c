#include "lmfast/method/penalized_loss.hpp"

#include "lmfast/inference/information.hpp"
#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/method/heavy_rows.hpp"
#include "lmfast/method/preconditioners.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {

PenalizedLoss::PenalizedLoss(const Design& design, const Loss& loss, const Ridge& ridge,
                             bool bounded)
    : design_(design),
      loss_(loss),
      ridge_(ridge),
      coupling_(loss.ridge_coupling()),
      bounded_(bounded),
      curvature_(hessian_form(design, loss)),
      precision_(hessian_precision(design)) {
  // Exact blocks save more iterations, so they are taken wherever they cost only a few passes.
  constexpr double kAffordable = 12;
  may_pick_rows_ =
      hessian_is_rough() && can_pick_heavy_rows(design, loss) && hessian_cost() > kAffordable;
}

Matrix PenalizedLoss::penalty_gradient(const Vector& point) const {
  Matrix slope = ridge_.times(shaped(point));
  if (slope.cols() > 1) return product(slope, coupling_);
  slope *= coupling_(0, 0);
  return slope;
}

double PenalizedLoss::penalty(const Vector& point) const {
  return point.dot(penalty_gradient(point).reshaped()) / 2;
}

Evaluation PenalizedLoss::evaluate(const Vector& point, bool with_hessian) {
  const bool in_pass = with_hessian && !picks_heavy_rows();
  Derivatives at = derivatives(design_, loss_, shaped(point),
                               in_pass ? curvature_ : Curvature::none, precision_);
  ++evaluations_;
  const Matrix slope = penalty_gradient(point);
  // A ridge guarantees a minimiser, but a far-out row can still make the value look flat too soon,
  // which the same bound reveals. Only a full Hessian could then do better.
  const bool trusted = bounded_ && hessian_is_rough();
  Evaluation result{
      .value = at.totals.loss + (point.dot(slope.reshaped()) / 2),
      .gradient = (at.gradient + slope).reshaped(),
      .hessian = std::nullopt,
      .curvature = at.totals.curvature,
      .unbounded = !bounded_ && at.totals.least_margin > 0,
      // See separation.hpp. The factor allows for preconditioners that are only roughly Hessians.
      .existence_bound = trusted ? kInfinity : 0.04 * at.totals.least_miss};
  // Large parameters that cancel leave their rounding in each score, which can hold a fit up.
  if (slow())
    result.noise =
        4 * kEpsilon * point.lpNorm<1>() * std::min(result.value, std::sqrt(result.value));
  if (!with_hessian || !result.finite()) return result;

  if (!hessian_is_rough()) {
    ridge_.add_to(at.hessian, coupling_);
    result.hessian = factor(std::move(at.hessian), point, result.gradient);
  } else if (!in_pass) {
    result.hessian = heavy_rows_preconditioner(design_, loss_, ridge_, shaped(point));
    may_pick_rows_ = result.hessian.has_value();
  } else if (at.hessian.allFinite() || precision_ == Precision::float64) {
    const Index cols = design_.cols();
    result.hessian = block_preconditioner(
        loss_, ridge_, [&](Index k) { return Matrix(at.hessian.middleCols(k * cols, cols)); });
  }
  if (result.hessian) return result;
  precision_ = Precision::float64;
  return evaluate(point, true);
}

// Returns nothing if single precision was not enough.
std::optional<Preconditioner> PenalizedLoss::factor(Matrix hessian, const Vector& point,
                                                    const Vector& gradient) const {
  Vector diagonal = hessian.diagonal();
  Factor factor = cholesky(hessian);
  const bool singular = factor.rank() < point.size();
  double error = 0;
  if (precision_ == Precision::float32) {
    error = 1e-7 * factor.inverse_norm(diagonal.cwiseSqrt());
    if (singular || !(error < 0.02) || diagonal.minCoeff() < 1e-25) return std::nullopt;
  }
  if (!loss_.is_convex()) error = 1;

  // Where probabilities have saturated, curvature vanishes and Newton's step is huge. Levenberg
  // damping in proportion to the gradient bounds each coordinate's step, and fades at the optimum.
  const auto reach = 10 * (loss_.score_size() + point.array().abs());
  // If the curvature rests on a narrow band of rows, the Hessian is singular only in these
  // coordinates. A slow fit pays to find better ones.
  if (singular && slow()) {
    if (const auto information = measure_information(design_, loss_, ridge_, shaped(point), {},
                                                     nullptr, Curvature::full)) {
      auto exact =
          Preconditioner::from_root(information->unwhitened_root(loss_.width()), diagonal, 0);
      if ((exact.solve(gradient).array().abs() <= reach).all()) return exact;
    }
  }
  if (singular || !(factor.solve(gradient).array().abs() <= reach).all()) {
    hessian.diagonal().array() +=
        (gradient.array().abs() / reach) + (10 * kMinPivot * diagonal.array());
    factor = cholesky(std::move(hessian));
    error = 1;
  }
  return Preconditioner{[factor = std::move(factor)](const Vector& v) { return factor.solve(v); },
                        std::move(diagonal), error};
}

double PenalizedLoss::hessian_cost() const {
  if (picks_heavy_rows()) return heavy_rows_cost(design_, loss_);
  const auto width = static_cast<double>(loss_.width());
  const auto cols = static_cast<double>(design_.cols());
  const double factoring =
      square(cols) * cols * width * (hessian_is_rough() ? 1 : square(width)) / 2;
  return curvature_cost(design_, loss_, curvature_, precision_, factoring);
}

}  // namespace lmfast
