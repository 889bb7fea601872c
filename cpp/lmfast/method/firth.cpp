#include "lmfast/method/firth.hpp"

#include "lmfast/inference/information.hpp"
#include "lmfast/method/warm_start.hpp"
#include "lmfast/pass/row_forms.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

// The penalty has the gradient of extra data: each row's leverage h, as h/2 of an event and h/2 of
// none. This is the loss with those data added, at the point where the leverages were taken.
class AugmentedLoss final : public Loss {
 public:
  AugmentedLoss(const Family& family, const ArrayView& unit_leverages)
      : family_(family), unit_leverages_(unit_leverages) {}

  void serialize(Writer& out) const override {
    out.construct<AugmentedLoss>(family_, unit_leverages_);
  }

  LossTotals differentiate(RowRange rows, MatrixRef scores, Curvature curvature,
                           MatrixRef roots) const override {
    Vector own_roots(scores.rows());
    family_.differentiate(rows, scores, Curvature::full, own_roots);
    const Weights& weights = family_.weights();
    for (Index i = 0; i < rows.count; ++i) {
      const Index row = rows.first + i;
      if (own_roots[i] == 0) continue;
      // The derivative is w·(p − y), and the extra data add h·(p − ½).
      const double leverage = square(own_roots[i]) * unit_leverages_(row);
      const double share = weights.scale() * leverage / weights[row];
      scores(i, 0) += share * (scores(i, 0) + (weights[row] * (family_.y()(row) - 0.5)));
      if (curvature != Curvature::none) own_roots[i] *= std::sqrt(1 + share);
    }
    if (curvature != Curvature::none) roots.col(0) = own_roots;
    return {};
  }

 private:
  const Family& family_;
  ArrayView unit_leverages_;
};

Matrix unit_leverages_of(const Design& design, const Matrix& root) {
  return quadratic_forms(design, root);
}

Matrix leverages_of(const Design& design, const Family& family, const Vector& point,
                    const ArrayView& unit_leverages) {
  return row_derivatives(design, family, point, Curvature::full)
      .roots.cwiseAbs2()
      .cwiseProduct(matrix_of(unit_leverages));
}

Matrix weights_below(const Weights& weights, const ArrayView& leverages, double high) {
  return Matrix::NullaryExpr(leverages.rows, 1, [&](Index i, Index) {
    return leverages(i) < high ? weights[i] / weights.scale() : 0;
  });
}

class FirthObjective final : public Objective {
 public:
  FirthObjective(const Reparameterization& basis, const Family& family)
      : basis_(basis), family_(family) {}

  Evaluation evaluate(const Vector& point, bool with_hessian) override {
    const Design& design = basis_.design();
    const Ridge& pins = basis_.ridge();
    const std::optional<Information> information =
        measure_information(design, family_, pins, point, whitening_);
    if (!information) return {.value = kInfinity};
    whitening_ = information->whitening;
    const Matrix& root = root_ = information->unwhitened_root();
    point_ = point;
    unit_leverages_ =
        RowValues::of<unit_leverages_of>(design.source(), design.rows(), 1, design, root);
    const AugmentedLoss augmented(family_, unit_leverages_.view());

    // The root is triangular, and its diagonal multiplies to 1 / √(det H).
    double penalty = 0;
    for (Index j = 0; j < root.cols(); ++j) penalty += std::log(root(j, j));
    Evaluation result{.value = information->totals.loss + (family_.weights().scale() * penalty),
                      .gradient = derivatives(design, augmented, point).gradient,
                      .curvature = information->totals.curvature,
                      .noise = 10 * kEpsilon * kCovarianceLimit * family_.weights().scale()};
    if (!with_hessian) return result;

    // The exact Hessian would cost n·p³. That of the augmented data is exact for a saturated model,
    // and nears it as leverages fall.
    const auto preconditioner = measure_information(design, augmented, pins, point, whitening_);
    if (!preconditioner) return {.value = kInfinity};
    Matrix inverse_root = preconditioner->unwhitened_root();
    const Vector diagonal = inverse_root.cwiseAbs2().rowwise().sum().cwiseInverse();
    result.hessian = Preconditioner::from_root(std::move(inverse_root), diagonal, 0.5);
    return result;
  }

  [[nodiscard]] double hessian_cost() const override { return 0.5; }
  [[nodiscard]] bool hessian_is_rough() const override { return true; }

  // A root of the inverse information, at the last point evaluated.
  [[nodiscard]] const Matrix& root() const { return root_; }

  // The leverage of each row, at the last point evaluated.
  [[nodiscard]] RowValues leverages() const {
    const Design& design = basis_.design();
    return RowValues::of<leverages_of>(design.source(), design.rows(), 1, design, family_, point_,
                                       unit_leverages_.view());
  }

 private:
  const Reparameterization& basis_;
  const Family& family_;
  Vector point_;      // the last point evaluated
  Matrix whitening_;  // the whitening that its Hessian needed
  Matrix root_;
  RowValues unit_leverages_;
};

double highest_of(const RowValues& leverages) {
  return tally_weights(leverages.view(), "the leverage", 1).most;
}

// Passes with a ridge cost a fraction of Firth's, and end near the same point.
Vector ridge_start(const Reparameterization& basis, const Family& family, Vector start,
                   double strength) {
  Ridge ridge = steadying_ridge(basis.ridge(), basis.squares(), family);
  ridge.diagonal *= strength;
  PenalizedLoss objective(basis.design(), family, ridge, true);
  QuasiNewtonOptions options{.tolerance = 1e-4, .max_iterations = 50};
  if (std::optional<WarmStart> guess = fit_sample(basis, family, start, {}, options.tolerance)) {
    start = std::move(guess->point);
    options.preconditioner = std::move(guess->preconditioner);
  }
  return minimize(objective, std::move(start), options).point;
}

// Each choice of which high-leverage rows stay unsaturated can give a local minimum. If there are
// such rows, this returns starts a few standard errors off the line from `null` to `best`.
std::vector<Vector> scattered_starts(const Reparameterization& basis, const Family& family,
                                     const Vector& null, const Vector& best) {
  const Index count = std::clamp<Index>(kFewValues / (basis.design().rows() * best.size()), 16, 48);
  FirthObjective at_null(basis, family);
  if (!at_null.evaluate(null, false).finite() || highest_of(at_null.leverages()) < 0.25) return {};
  Index draw = 0;
  std::vector<Vector> starts;
  for (Index k = 0; k < count; ++k) {
    const double reach = std::ldexp(3.0, static_cast<int>(k % 4));
    Vector offset(at_null.root().cols());
    for (double& entry : offset) entry = reach * ((2 * pseudo_random(draw++)) - 1);
    const double stretch = k % 3 == 0 ? 0 : 3 * pseudo_random(draw++);
    starts.emplace_back(null + (stretch * (best - null)) +
                        (std::sqrt(family.weights().scale()) * (at_null.root() * offset)));
  }
  return starts;
}

}  // namespace

SolverSummary minimize_firth(const Reparameterization& basis, const Family& family, Vector start,
                             const QuasiNewtonOptions& options) {
  constexpr double kHighLeverage = 0.2;
  constexpr double kWeak = 1e-3;
  const auto descend_from = [&](Vector point) {
    FirthObjective objective(basis, family);
    SolverSummary found = minimize(objective, std::move(point), options);
    // Where every row is saturated, the last step can be wild, and its value is only a prediction.
    const double most = found.evaluation.value + found.evaluation.noise;
    if (found.stop == Stop::converged &&
        !(found.decrement_squared < 1e-3 * family.weights().scale() &&
          objective.evaluate(found.point, false).value <= most + (1e-9 * std::abs(most)))) {
      found.stop = Stop::stalled;
      found.point = found.evaluated_point;
      found.history.pop_back();
    }
    return found;
  };
  if (start.size() > 0) return descend_from(std::move(start));
  FirthObjective first(basis, family);
  SolverSummary best =
      minimize(first, ridge_start(basis, family, options.fallback_start, 1), options);
  if (best.stop != Stop::converged) return best;
  const RowValues held = first.leverages();
  const ArrayView& leverages = held.view();
  const double highest = highest_of(held);
  const bool small = leverages.rows * best.point.size() <= kFewValues;
  std::vector<Vector> starts;
  if (small) starts = scattered_starts(basis, family, options.fallback_start, best.point);
  if (highest < kHighLeverage && starts.empty()) return best;

  starts.push_back(options.fallback_start);
  starts.push_back(ridge_start(basis, family, options.fallback_start, kWeak));
  if (small) {
    for (const double stretch : {1e-4, 2.0, 4.0}) starts.emplace_back(stretch * best.point);
  }
  const DerivedWeights others(
      family.weights(),
      RowValues::of<weights_below>(leverages.source(), leverages.rows, 1, family.weights(),
                                   leverages, std::max(kHighLeverage, 0.8 * highest)));
  if (others->positive_rows() > 0) {
    const auto rest = family.reweighted(*others);
    starts.push_back(ridge_start(basis, *rest, options.fallback_start, kWeak));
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
