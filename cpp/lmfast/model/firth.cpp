#include "lmfast/model/firth.hpp"

#include "lmfast/loss/derivatives.hpp"
#include "lmfast/model/first_guess.hpp"
#include "lmfast/model/information.hpp"
#include "lmfast/pass/row_forms.hpp"

namespace lmfast {
namespace {

// The penalty has the gradient of extra data: each row's leverage h, as h/2 of an event and h/2 of
// none. This is the loss with those data added, at the point where the leverages were taken.
class AugmentedLoss final : public SmoothLoss {
 public:
  // It writes the `leverages` as it goes.
  AugmentedLoss(const Loss& loss, Vector unit_leverages, Vector& leverages)
      : loss_(loss), unit_leverages_(std::move(unit_leverages)), leverages_(leverages) {
    leverages.setZero(unit_leverages_.size());
  }

  LossTotals differentiate(RowRange rows, MatrixRef scores, Curvature curvature,
                           MatrixRef roots) const override {
    Vector own_roots(scores.rows());
    loss_.differentiate(rows, scores, Curvature::full, own_roots);
    const Weights& weights = loss_.weights();
    for (Index i = 0; i < rows.count; ++i) {
      const Index row = rows.first + i;
      if (own_roots[i] == 0) continue;
      // The derivative is w·(p − y), and the extra data add h·(p − ½).
      leverages_[row] = square(own_roots[i]) * unit_leverages_[row];
      const double share = weights.scale() * leverages_[row] / weights[row];
      scores(i, 0) += share * (scores(i, 0) + (weights[row] * (loss_.labels()(row) - 0.5)));
      if (curvature != Curvature::none) own_roots[i] *= std::sqrt(1 + share);
    }
    if (curvature != Curvature::none) roots.col(0) = own_roots;
    return {};
  }

 private:
  const Loss& loss_;
  Vector unit_leverages_;
  Vector& leverages_;
};

class FirthObjective final : public Objective {
 public:
  FirthObjective(const Basis& basis, const Loss& loss) : basis_(basis), loss_(loss) {}

  Evaluation evaluate(const Vector& point, bool with_hessian) override;
  [[nodiscard]] double hessian_cost() const override { return 0.5; }
  [[nodiscard]] bool hessian_is_rough() const override { return true; }

  // Of each row, at the last point.
  [[nodiscard]] const Vector& leverages() const { return leverages_; }

 private:
  const Basis& basis_;
  const Loss& loss_;
  Matrix whitening_;  // that the last point needed
  Vector leverages_;
};

Evaluation FirthObjective::evaluate(const Vector& point, bool with_hessian) {
  const Design& design = basis_.design();
  const Ridge& pins = basis_.ridge();
  const std::optional<Information> information =
      measure_information(design, loss_, pins, point, whitening_);
  if (!information) return {.value = kInfinity};
  whitening_ = information->whitening;
  const Matrix root = information->unwhitened_root();
  const AugmentedLoss augmented(loss_, quadratic_forms(design, root), leverages_);

  // The root is triangular, and its diagonal multiplies to 1 / √(det H).
  double penalty = 0;
  for (Index j = 0; j < root.cols(); ++j) penalty += std::log(root(j, j));
  Evaluation result{.value = information->totals.loss + (loss_.weights().scale() * penalty),
                    .gradient = derivatives(design, augmented, point).gradient,
                    .curvature = information->totals.curvature,
                    .noise = 10 * kEpsilon * kCovarianceLimit * loss_.weights().scale()};
  if (!with_hessian) return result;

  // The exact Hessian would cost n·p³. That of the augmented data is exact for a saturated model,
  // and nears it as leverages fall.
  const auto metric = measure_information(design, augmented, pins, point, whitening_);
  if (!metric) return {.value = kInfinity};
  Matrix metric_root = metric->unwhitened_root();
  Vector diagonal = metric_root.cwiseAbs2().rowwise().sum().cwiseInverse();
  const auto solve = [root = std::move(metric_root)](const Vector& v) {
    return Vector(root * Vector(root.transpose() * v));
  };
  result.hessian = Metric{solve, std::move(diagonal), 0.5};
  return result;
}

// Passes with a ridge cost a fraction of Firth's, and end near the same point.
Vector ridge_start(const Basis& basis, const Loss& loss, Vector start, double strength) {
  Ridge ridge = steadying_ridge(basis, loss.weights());
  ridge.diagonal *= strength;
  PenalizedLoss objective(basis.design(), loss, ridge, true);
  QuasiNewtonOptions options;
  options.tolerance = 1e-4;
  options.max_iterations = 50;
  if (std::optional<Guess> guess = fit_sample(basis, loss, start, {}, options.tolerance)) {
    start = std::move(guess->point);
    options.metric = std::move(guess->metric);
  }
  return minimize(objective, std::move(start), options).point;
}

}  // namespace

SolverSummary minimize_firth(const Basis& basis, const Loss& loss, Vector start,
                             const QuasiNewtonOptions& options) {
  constexpr double kHighLeverage = 0.2;
  constexpr double kWeak = 1e-3;
  const auto descend_from = [&](Vector point, Vector* leverages = nullptr) {
    FirthObjective objective(basis, loss);
    SolverSummary summary = minimize(objective, std::move(point), options);
    if (leverages != nullptr) *leverages = objective.leverages();
    return summary;
  };
  if (start.size() > 0) return descend_from(std::move(start));
  Vector leverages;
  SolverSummary best = descend_from(ridge_start(basis, loss, options.refuge, 1), &leverages);
  if (best.stop != Stop::converged || leverages.maxCoeff() < kHighLeverage) return best;

  const Weights& weights = loss.weights();
  const double high = std::max(kHighLeverage, 0.8 * leverages.maxCoeff());
  const Vector others = Vector::NullaryExpr(leverages.size(), [&](Index i) {
    return leverages[i] < high ? weights[i] / weights.scale() : 0;
  });
  std::vector<Vector> starts{options.refuge, ridge_start(basis, loss, options.refuge, kWeak)};
  if (leverages.size() * best.point.size() <= kFewValues) {
    for (const double stretch : {1e-4, 2.0, 4.0}) starts.emplace_back(stretch * best.point);
  }
  if (!others.isZero(0)) {
    const auto rest = loss.reweighted(weights.part(others.size(), ArrayView::of(others)));
    starts.push_back(ridge_start(basis, *rest, options.refuge, kWeak));
  }
  for (Vector& point : starts) {
    SolverSummary other = descend_from(std::move(point));
    if (other.stop == Stop::converged &&
        other.history.back() < best.history.back() - best.evaluation.noise)
      best = std::move(other);
  }
  return best;
}

}  // namespace lmfast
