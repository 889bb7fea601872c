#include "lmfast/model/iterative/tall_fit.hpp"

#include "lmfast/model/errors/inference.hpp"
#include "lmfast/model/iterative/class_metric.hpp"
#include "lmfast/model/iterative/first_guess.hpp"
#include "lmfast/model/iterative/firth.hpp"
#include "lmfast/model/iterative/separation.hpp"
#include "lmfast/solver/quasi_newton.hpp"

namespace lmfast {
namespace {

// The weights of the rows that are not yet classified beyond doubt, and 0 for the others.
Matrix unsettled_weights(const Design& design, const Loss& loss, const Matrix& params) {
  const Matrix misses = loss.misses(design, params);
  const Weights& weights = loss.weights();
  return Matrix::NullaryExpr(misses.rows(), 1, [&](Index i, Index) {
    return misses.row(i).sum() > 1e-5 * weights[i] ? weights[i] / weights.scale() : 0;
  });
}

class TallFit {
 public:
  TallFit(Regressors& x, const Loss& loss, const LikelihoodOptions& options, bool thorough)
      : x_(x),
        loss_(loss),
        options_(options),
        basis_(x, thorough),
        objective_(basis_.design(), loss, basis_.ridge(), x.penalized()) {}

  // Returns nothing if the pass met values that are not finite.
  std::optional<LikelihoodFit> run(const NullModel& null) {
    SolverSummary summary = solve(null);
    if (summary.stop == Stop::not_finite) return std::nullopt;
    if (!options_.firth) settle_existence(summary);
    const bool separated = summary.stop == Stop::unbounded;

    const Matrix point = objective_.shaped(summary.point);
    const bool used_hessian =
        (summary.hessians > 0 || sampled_hessian_) && !objective_.hessian_is_rough();
    const Solver solver = used_hessian ? Solver::newton : Solver::lbfgs;
    LikelihoodFit fit = report_solver(std::move(summary), objective_, x_.weights());
    if (options_.firth)
      fit.loss = derivatives(basis_.design(), loss_, point).totals.loss / loss_.weights().scale();
    fit.params = basis_.to_given(point);
    if (fit.converged && options_.covariance.wanted())
      fit.covariance = likelihood_covariance(basis_, loss_, point, options_.covariance);
    fit.solver = options_.solver == Solver::automatic ? solver : options_.solver;
    fit.rank = basis_.rank();
    fit.aliased = basis_.aliased();
    fit.separated = separated;
    fit.direction = std::move(direction_);
    return fit;
  }

 private:
  SolverSummary solve(const NullModel& null) {
    Matrix refuge = Matrix::Zero(basis_.design().cols(), loss_.width());
    if (x_.intercept()) refuge.row(0) = null.intercepts;

    QuasiNewtonOptions settings;
    settings.tolerance = options_.tolerance;
    settings.max_iterations = options_.max_iterations.value_or(kMostIterations);
    settings.refuge = refuge.reshaped();
    const bool automatic = options_.solver == Solver::automatic;
    if (!automatic)
      settings.refresh = options_.solver == Solver::newton ? Refresh::always : Refresh::rarely;
    Vector start;
    if (options_.start.size() > 0) start = basis_.from_given(options_.start).reshaped();
    if (options_.firth) return minimize_firth(basis_, loss_, std::move(start), settings);

    settings.refuge_value = null.loss;
    if (options_.solver == Solver::newton) objective_.insist_on_full_hessians();
    settings.metric = first_metric();
    if (!x_.penalized()) {
      settings.known_unbounded = [&](const Vector& point, Index iterations) {
        return iterations < 100 ? separated_by_one_column() : finds_direction(point);
      };
    }

    if (start.size() > 0) return minimize(objective_, std::move(start), settings);
    start = settings.refuge;
    if (automatic && !options_.max_iterations) {
      if (std::optional<Guess> guess =
              fit_sample(basis_, loss_, start, settings.metric, settings.tolerance)) {
        sampled_hessian_ = !settings.metric && guess->metric;
        start = std::move(guess->point);
        settings.metric = std::move(guess->metric);
      }
    }
    return minimize(objective_, std::move(start), settings);
  }

  // Something cheaper than a Hessian to begin with, where that is worth having.
  [[nodiscard]] std::optional<Metric> first_metric() const {
    if (options_.solver == Solver::newton) return std::nullopt;
    const double cost = options_.solver == Solver::lbfgs ? kInfinity : objective_.hessian_cost();
    const bool many_classes = loss_.width() > 1;
    if (cost < (many_classes ? 15 : 4) && !objective_.hessian_is_rough()) return std::nullopt;
    if (basis_.nearly_uncorrelated()) {
      return diagonal_metric(basis_.design(), loss_, basis_.ridge(), x_.intercept(),
                             basis_.sampled());
    }
    if (many_classes) return gram_metric(basis_.design(), loss_, basis_.ridge(), basis_.sampled());
    return std::nullopt;
  }

  [[nodiscard]] bool separated_by_one_column() const {
    return !options_.needs_direction && !ClassRanges(x_.columns().values, loss_, x_.intercept())
                                             .single_columns()
                                             .columns.empty();
  }

  bool finds_direction(const Vector& point) {
    if (!can_search_for_separation(basis_, loss_)) return false;
    const Matrix direction =
        separating_direction(basis_, x_.rounding(), loss_, objective_.shaped(point));
    if (direction.size() > 0) direction_ = x_.to_given(direction);
    return direction.size() > 0;
  }

  // Sets summary.stop if there is no estimate. If the estimate cannot be shown to exist and the
  // data are not separated either, a far-out row may have made the objective look flat too early,
  // so Newton's method goes on to the limit.
  void settle_existence(SolverSummary& summary) {
    for (const bool polished : {false, true}) {
      if (summary.evaluation.unbounded)
        direction_ = basis_.to_given(objective_.shaped(summary.point));
      const bool stopped_early = summary.stop == Stop::iteration_limit && options_.max_iterations;
      if (summary.stop == Stop::unbounded || stopped_early ||
          estimate_exists(basis_, loss_, summary))
        return;
      if (!x_.penalized() &&
          (separated_by_one_column() || finds_direction(summary.evaluated_point))) {
        summary.stop = Stop::unbounded;
        return;
      }
      if (!x_.penalized() && !can_search_for_separation(basis_, loss_))
        summary.stop = Stop::stalled;
      if (polished || objective_.hessian_is_rough()) return;
      polish(summary);
    }
  }

  // A far-out row can hold back every step by its curvature long after its loss is negligible.
  // Returns the optimum of the other rows if that is better for all of them, or else `point`.
  Vector past_settled_rows(const Vector& point, double value) {
    const Design& design = basis_.design();
    const DerivedWeights unsettled(
        loss_.weights(), RowValues::of<unsettled_weights>(design.source(), design.rows(), 1, design,
                                                          loss_, objective_.shaped(point)));
    const std::unique_ptr<Loss> rest = loss_.reweighted(*unsettled);
    PenalizedLoss objective(design, *rest, basis_.ridge(), true);
    QuasiNewtonOptions settings;
    settings.max_iterations = 20;
    const Vector candidate = minimize(objective, point, settings).point;
    return objective_.evaluate(candidate, false).value < value * (1 - 1e-12) ? candidate : point;
  }

  void polish(SolverSummary& summary) {
    QuasiNewtonOptions settings;
    settings.refresh = Refresh::always;
    settings.tolerance = 0;
    settings.most_flat_steps = 800;  // each moves a far row's score by 1, and e^−800 is 0
    settings.max_iterations = options_.max_iterations.value_or(kMostIterations) + 1 -
                              static_cast<int>(summary.history.size());
    SolverSummary more =
        minimize(objective_, past_settled_rows(summary.point, summary.history.back()), settings);
    if (more.stop == Stop::stalled) more.stop = summary.stop;
    more.history.insert(more.history.begin(), summary.history.begin(), summary.history.end() - 1);
    summary = std::move(more);
  }

  const Regressors& x_;
  const Loss& loss_;
  const LikelihoodOptions& options_;
  Basis basis_;
  PenalizedLoss objective_;
  Matrix direction_;  // of separation, in the given units
  bool sampled_hessian_ = false;
};

}  // namespace

LikelihoodFit report_solver(SolverSummary summary, const PenalizedLoss& objective,
                            const Weights& weights) {
  LikelihoodFit fit;
  fit.converged = summary.stop == Stop::converged;
  fit.loss = (summary.history.back() - objective.penalty(summary.point)) / weights.scale();
  fit.history = std::move(summary.history);
  for (double& value : fit.history) value /= weights.scale();
  return fit;
}

LikelihoodFit fit_columns(const ArrayView& x, const Loss& loss, const NullModel& null,
                          const LikelihoodOptions& options) {
  Regressors regressors(x, loss.weights(), options);
  for (const bool thorough : {false, true}) {
    if (auto fit = TallFit(regressors, loss, options, thorough).run(null)) return std::move(*fit);
  }
  throw InvalidInput("the likelihood overflows float64; check start and offset");
}

}  // namespace lmfast
