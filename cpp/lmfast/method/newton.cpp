// Newton's method and L-BFGS, for fits that can afford a p × p matrix.
#include "lmfast/inference/estimators.hpp"
#include "lmfast/method/firth.hpp"
#include "lmfast/method/methods.hpp"
#include "lmfast/method/preconditioners.hpp"
#include "lmfast/method/separation.hpp"
#include "lmfast/method/separation_report.hpp"
#include "lmfast/method/warm_start.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

// The weights of the rows that are not yet classified beyond doubt, and 0 for the others.
Matrix unsettled_weights(const Design& design, const Classifier& family, const Matrix& params) {
  const Matrix misses = lmfast::misses(design, family, params);
  const Weights& weights = family.weights();
  return Matrix::NullaryExpr(misses.rows(), 1, [&](Index i, Index) {
    return misses.row(i).sum() > 1e-5 * weights[i] ? weights[i] / weights.scale() : 0;
  });
}

class NewtonFit {
 public:
  NewtonFit(const Problem& problem, Regressors& x, const SolverOptions& options, bool thorough)
      : problem_(problem),
        x_(x),
        family_(*problem.family),
        classifier_(family_.classifier()),
        options_(options),
        basis_(x, thorough),
        objective_(basis_.design(), family_, basis_.ridge(),
                   !may_separate() || classifier_ == nullptr) {}

  // Returns nothing if a pass met values that are not finite.
  std::optional<Solution> run(const NullModel& null) {
    const bool firth = problem_.penalty.firth;
    SolverSummary summary = solve(null);
    if (summary.stop == Stop::not_finite) return std::nullopt;
    if (family_.edges() != Edges::none && !firth && !options_.provisional)
      settle_existence(summary);

    const bool separated = summary.stop == Stop::unbounded;
    const bool used_hessian =
        (summary.hessians > 0 || sampled_hessian_) && !objective_.hessian_is_rough();
    Solver solver = options_.solver;
    if (solver == Solver::automatic) solver = used_hessian ? Solver::newton : Solver::lbfgs;
    Solution found = objective_.solution(std::move(summary), solver);
    if (firth) found.loss = derivatives(basis_.design(), family_, found.params).totals.loss;
    if (found.converged) {
      std::tie(found.covariance, found.dispersion) =
          likelihood_errors(basis_, family_, found.params, problem_.covariance);
    }
    found.params = basis_.to_given(found.params);
    found.rank = basis_.rank();
    found.aliased = basis_.aliased();
    found.separated = separated;
    found.direction = std::move(direction_);
    return found;
  }

 private:
  [[nodiscard]] int max_iterations() const {
    return options_.max_iterations.value_or(kMaxIterations);
  }
  [[nodiscard]] bool may_separate() const {
    return family_.edges() != Edges::none && !x_.penalized();
  }

  SolverSummary solve(const NullModel& null) {
    Matrix fallback_start = Matrix::Zero(basis_.design().cols(), family_.width());
    if (x_.intercept()) fallback_start.row(0) = null.intercepts;

    QuasiNewtonOptions settings{.tolerance = options_.tolerance,
                                .max_iterations = max_iterations()};
    settings.fallback_start = fallback_start.reshaped();
    const bool automatic = options_.solver == Solver::automatic;
    if (!automatic)
      settings.refresh = options_.solver == Solver::newton ? Refresh::always : Refresh::rarely;
    Vector start;
    if (options_.start.size() > 0) start = basis_.from_given(options_.start).reshaped();
    if (problem_.penalty.firth) return minimize_firth(basis_, family_, std::move(start), settings);

    settings.fallback_value = null.loss;
    if (options_.solver == Solver::newton) objective_.insist_on_full_hessians();
    settings.preconditioner = first_preconditioner();
    if (may_separate()) {
      settings.known_unbounded = [&](const Vector& point, Index iterations) {
        if (classifier_ == nullptr) return classes_are_separated();
        return iterations < 100 ? separated_by_one_column() : finds_direction(point);
      };
    }

    if (start.size() > 0) return minimize(objective_, std::move(start), settings);
    start = settings.fallback_start;
    if (automatic && !options_.max_iterations) {
      if (std::optional<WarmStart> guess =
              fit_sample(basis_, family_, start, settings.preconditioner, settings.tolerance)) {
        sampled_hessian_ = !settings.preconditioner && guess->preconditioner;
        start = std::move(guess->point);
        settings.preconditioner = std::move(guess->preconditioner);
      }
    }
    return minimize(objective_, std::move(start), settings);
  }

  // Returns a first preconditioner that is cheaper than a Hessian, where that is worth having.
  [[nodiscard]] std::optional<Preconditioner> first_preconditioner() const {
    if (options_.solver == Solver::newton) return std::nullopt;
    const double cost = options_.solver == Solver::lbfgs ? kInfinity : objective_.hessian_cost();
    if (cost < cheap_hessian_cost(family_) && !objective_.hessian_is_rough()) return std::nullopt;
    if (basis_.nearly_uncorrelated()) {
      return diagonal_preconditioner(basis_.design(), family_, basis_.ridge(), x_.intercept(),
                                     basis_.sampled());
    }
    if (family_.width() > 1)
      return gram_preconditioner(basis_.design(), family_, basis_.ridge(), basis_.sampled());
    return std::nullopt;
  }

  [[nodiscard]] bool separated_by_one_column() const {
    return !options_.needs_direction &&
           !ClassRanges(x_.columns().values, *classifier_, x_.intercept())
                .single_columns()
                .columns.empty();
  }

  bool finds_direction(const Vector& point) {
    if (!can_search_for_separation(basis_.design(), classifier_->classes())) return false;
    const Matrix direction =
        separating_direction(basis_, x_.rounding(), *classifier_, objective_.shaped(point));
    if (direction.size() > 0) direction_ = x_.to_given(direction);
    return direction.size() > 0;
  }

  // Any other family is separated just when its edges are, so a logistic fit to them decides.
  bool classes_are_separated() {
    if (std::exchange(classes_fitted_, true)) return false;
    const Problem edges{problem_.x, as_classes(problem_.family), problem_.intercept};
    const Solution found = solve_by_newton(edges, edges.family->null_model(edges.intercept),
                                           {.needs_direction = options_.needs_direction});
    direction_ = found.direction;
    return found.separated;
  }

  bool is_separated(const Vector& point) {
    if (classifier_ == nullptr) return classes_are_separated();
    return separated_by_one_column() || finds_direction(point);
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
          estimate_exists(basis_, family_, summary))
        return;
      if (!x_.penalized() && is_separated(summary.evaluated_point)) {
        summary.stop = Stop::unbounded;
        return;
      }
      if (!x_.penalized() && !can_search_for_separation(basis_.design(), family_.width() + 1))
        summary.stop = Stop::stalled;
      if (polished || objective_.hessian_is_rough()) return;
      polish(summary);
    }
  }

  // A far-out row can hold back every step by its curvature long after its loss is negligible.
  // Returns the optimum of the other rows if that is better for all of them, or else `point`.
  Vector past_settled_rows(const Vector& point, double value) {
    if (classifier_ == nullptr) return point;
    const Design& design = basis_.design();
    const DerivedWeights unsettled(family_.weights(), RowValues::of<unsettled_weights>(
                                                          design.source(), design.rows(), 1, design,
                                                          *classifier_, objective_.shaped(point)));
    const std::unique_ptr<Family> rest = family_.reweighted(*unsettled);
    PenalizedLoss objective(design, *rest, basis_.ridge(), true);
    const Vector candidate = minimize(objective, point, {.max_iterations = 20}).point;
    return objective_.evaluate(candidate, false).value < value * (1 - 1e-12) ? candidate : point;
  }

  void polish(SolverSummary& summary) {
    // Each flat step moves a far row's score by 1, and e^−800 is 0.
    const QuasiNewtonOptions settings{Refresh::always, 0, max_iterations(), 800};
    summary = resume(objective_, summary, past_settled_rows(summary.point, summary.history.back()),
                     settings);
  }

  const Problem& problem_;
  const Regressors& x_;
  const Family& family_;
  const Classifier* classifier_;  // null unless the family is the logit or the softmax
  const SolverOptions& options_;
  Reparameterization basis_;
  PenalizedLoss objective_;
  Matrix direction_;  // of separation, in the given units
  bool sampled_hessian_ = false;
  bool classes_fitted_ = false;
};

}  // namespace

Solution solve_by_newton(const Problem& problem, const NullModel& null,
                         const SolverOptions& options) {
  Regressors regressors(problem);
  for (const bool thorough : {false, true}) {
    if (auto found = NewtonFit(problem, regressors, options, thorough).run(null))
      return std::move(*found);
  }
  throw InvalidInput("the likelihood overflows float64; check start and offset");
}

}  // namespace lmfast
