#include "lmfast/fit/absorbed.hpp"

#include "lmfast/base/elementary.hpp"
#include "lmfast/family/gaussian.hpp"
#include "lmfast/family/outcomes.hpp"
#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/solve.hpp"
#include "lmfast/fit/within_errors.hpp"
#include "lmfast/inference/estimators.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// The error to leave in a within transformation that only has to give a step.
constexpr double kForSteps = 1e-5;

// The same for one that effects or errors are taken from. That of the slopes is its square. On few
// rows, going on to rounding is nearly free.
double final_tolerance(const ArrayView& x) { return x.rows <= 4 * kFewValues ? 1e-13 : 1e-8; }

SizedColumns sized(const MeasuredColumns& measured) { return {measured.columns, measured.spreads}; }

// Returns each row's curvature, in the units of the weights as given, and the score that Newton's
// method would give that row alone. Rows that are settled beyond doubt keep a trace of curvature.
Matrix working_rows(const ArrayView& scores, const Family& family, Curvature curvature) {
  Matrix out = allocate_matrix(scores.rows, 2);
  const InputDesign design(false, scores);
  const double least_root = 1e-30 / family.score_size();
  visit_blocks(design, {.products = 1, .other_work = 100}, [&](Block& block) {
    const RowRange rows = block.rows();
    const PanelView<double> slopes = block.scores(Matrix::Ones(1, 1));
    const PanelView<double> roots = block.scratch(1, 1);
    PanelView<double> weight = block.scratch(2, 1);
    auto own = out.middleRows(rows.first, rows.count).array();
    own.col(1) = slopes.col(0).head(rows.count);
    family.differentiate(rows, slopes, curvature, roots);
    family.weights().read(rows, weight.data());
    const auto w = weight.col(0).head(rows.count).array();
    own.col(0) = roots.col(0).head(rows.count).array().square().max(square(least_root) * w);
    own.col(1) =
        (w > 0).select(own.col(1) - (slopes.col(0).head(rows.count).array() / own.col(0)), 0);
    own.col(0) /= family.weights().scale();
  });
  return out;
}

// The scores at which each row's mean is about its y, as R's glm() begins.
Matrix scores_near_outcomes(const ArrayView& y, const ArrayView& offset, double added) {
  Matrix scores = allocate_matrix(y.rows, 1);
  for_each_task(Partition(y.rows, kMaxBlockRows, 40), [&](RowRange task) {
    for_each_block(task, kMaxBlockRows, [&](RowRange rows) {
      std::array<double, kMaxBlockRows> values{};
      std::array<double, kMaxBlockRows> offsets{};
      y.read(rows, values.data());
      if (offset.given()) offset.read(rows, offsets.data());
      for (Index i = 0; i < rows.count; i += simd::kLanes) {
        const simd::Packet mean = simd::max(simd::load(&values[i]), simd::Packet{}) + added;
        simd::store(&values[i], simd::log(mean) - simd::load(&offsets[i]));
      }
      std::copy_n(values.begin(), rows.count, &scores(rows.first));
    });
  });
  return scores;
}

// Returns the furthest that any score moved towards an edge that its y is on, and otherwise.
Vector furthest_moves(const ArrayView& from, const ArrayView& to, const Family& family) {
  if (Source* source = from.source())
    return source->run<furthest_moves, keep_larger<Vector>>(from, to, family);
  const auto measure = [&](RowRange task) {
    using simd::Packet;
    Packet outwards{};
    Packet otherwise{};
    const double bottom = family.edges() == Edges::none ? kNaN : 0;
    const double top = family.edges() == Edges::classes ? 1 : kNaN;
    std::array<std::array<double, kMaxBlockRows>, 4> block{};
    auto& [before, after, y, weight] = block;
    for_each_block(task, kMaxBlockRows, [&](RowRange rows) {
      from.read(rows, before.data());
      to.read(rows, after.data());
      family.y().read(rows, y.data());
      family.weights().read(rows, weight.data());
      for (Index i = 0; i < rows.count; i += simd::kLanes) {
        const Packet move =
            simd::load(&weight[i]) > 0 ? simd::load(&after[i]) - simd::load(&before[i]) : Packet{};
        const auto free =
            simd::load(&y[i]) == (move < 0 ? simd::broadcast(bottom) : simd::broadcast(top));
        outwards = simd::max(outwards, free ? simd::abs(move) : Packet{});
        otherwise = simd::max(otherwise, free ? Packet{} : simd::abs(move));
      }
    });
    return Vector{{-simd::smallest(-outwards), -simd::smallest(-otherwise)}};
  };
  return reduce(Partition(from.rows, kMaxBlockRows, 20), measure, keep_larger<Vector>);
}

class AbsorbedNewton {
 public:
  AbsorbedNewton(const Problem& problem, const NullModel& null, const SolverOptions& options)
      : problem_(problem),
        null_(null),
        options_(options),
        family_(*problem.family),
        factors_(problem.effects->factors),
        measured_(problem.x, problem.weights(), true),
        penalty_(measured_ridge(problem.penalty, measured_)),
        within_(factors_, problem.effects->solver, sized(measured_)) {}

  Solution run() {
    begin();
    const int limit = options_.max_iterations.value_or(kMaxSteps);
    Solution found{.history = {here_.value}, .converged = false, .solver = Solver::newton};
    Matrix last_step;
    while (!found.converged && !found.separated && count_of(found.history) <= limit) {
      const Point before = here_;
      const std::optional<Matrix> next =
          try_newton_point(count_of(found.history) > kStepsInDirection);
      if (!next) {
        found.separated = !options_.provisional;
        found.direction = last_step;
      }
      if (!next || !advance(*next)) break;
      last_step = here_.params - before.params;
      found.history.push_back(here_.value);
      judge(before, found);
    }
    found.params = here_.params;
    found.loss = here_.value - penalty_at(here_.params);
    found.rank = rank_;
    found.aliased = aliased_;
    const CovarianceOptions& wanted = problem_.covariance;
    if (found.converged && (wanted.wanted() || !wanted.dispersion)) add_errors(found);
    return found;
  }

 private:
  static constexpr int kMaxSteps = 500;
  // Rows that still move after so many steps without a visible gain are fitted beyond doubt.
  static constexpr int kMaxFlatSteps = 15;
  static constexpr int kStepsInDirection = 5;

  struct Point {
    Matrix params;
    RowValues scores;
    double value = kInfinity;
  };

  [[nodiscard]] Index cols() const { return problem_.x.cols; }

  [[nodiscard]] double penalty_at(const Matrix& params) const {
    Eigen::ArrayXd sizes = params.col(0).head(cols()).cwiseAbs();
    if (!penalty_.any()) return 0;
    if (penalty_.standardize) sizes *= penalty_.deviations.array();
    sizes *= penalty_.l1 + (penalty_.l2 / 2 * sizes);
    if (penalty_.factors.size() > 0) sizes *= penalty_.factors.array();
    return sizes.sum() * family_.weights().scale();
  }

  [[nodiscard]] Point evaluate(Matrix params) const {
    RowValues scores = fitted_scores(problem_, params);
    const double value =
        losses_at(InputDesign(false, scores.view()), family_, Matrix::Ones(1, 1))[0] +
        penalty_at(params);
    return {std::move(params), std::move(scores), std::isnan(value) ? kInfinity : value};
  }

  // Starts from the best of the null model, any given start, and a step from the outcomes.
  void begin() {
    const auto consider = [&](Matrix params) {
      for (Index j = 0; j < cols(); ++j) params(j) = penalty_.bounds(j).nearest(params(j));
      Point point = evaluate(std::move(params));
      if (point.value < here_.value) here_ = std::move(point);
    };
    const Matrix& start = options_.start;
    if (start.rows() > cols()) consider(start);
    if (std::isfinite(here_.value)) return;
    Matrix null = Matrix::Zero(cols() + factors_.levels(), 1);
    null.middleRows(cols(), factors_.starts[1]).setConstant(null_.intercepts[0]);
    if (start.size() > 0) {
      Matrix given = null;
      given.topRows(cols()) = start.topRows(cols());
      consider(given);
    } else if (family_.has_log_link() && !options_.max_iterations) {
      const double added = family_.edges() == Edges::zero
                               ? 0.3 * std::min(1.0, mean_outcome(family_.response()))
                               : 1e-300;
      const ArrayView& y = family_.y();
      consider(newton_point(
          RowValues::of<scores_near_outcomes>(y.source(), y.rows, 1, y, family_.offset(), added)
              .view()));
    }
    if (!(here_.value < null_.loss)) consider(null);
    if (std::isinf(here_.value))
      throw InvalidInput("the likelihood overflows float64; check bounds and offset");
  }

  // Transforms X and the working response under the curvatures at these scores.
  Weights transform(const ArrayView& scores, Curvature curvature, double tolerance) {
    working_ = {};
    working_ =
        RowValues::of<working_rows>(scores.source(), scores.rows, 2, scores, family_, curvature);
    Weights weights = family_.weights().part(scores.rows, working_.view().column(0));
    problem_.effects->solver.weigh(factors_, weights);
    if (here_.params.size() > 0)
      within_.expect(here_.params.col(0).head(cols()), here_.params.col(0).tail(factors_.levels()));
    within_.transform({Standardized::as_given(working_.view().column(1)),
                       Vector::Constant(1, family_.score_size())},
                      weights, tolerance);
    return weights;
  }

  Matrix newton_point(const ArrayView& scores) {
    const Weights weights = transform(scores, Curvature::full, kForSteps);
    Matrix params = Matrix::Zero(cols() + factors_.levels(), 1);
    if (cols() > 0) {
      const Problem step{within_.x(), std::make_shared<Gaussian>(Response{within_.y(), weights}),
                         false, penalty_};
      PenaltyGrid once;
      Solution found = std::move(solve(step, fit_null_model(step), {}, once)[0]);
      params.topRows(cols()) = found.params;
      rank_ = found.rank;
      aliased_ = std::move(found.aliased);
    }
    params.bottomRows(factors_.levels()) = within_.effects(params.topRows(cols())).transpose();
    return params;
  }

  // As separated rows lose their curvature, the least-squares problem can become too lopsided to
  // solve. That is no fault of the data, once a few steps have accepted them.
  std::optional<Matrix> try_newton_point(bool under_way) {
    try {
      return newton_point(here_.scores.view());
    } catch (const InvalidInput&) {
      if (!under_way || family_.edges() == Edges::none || problem_.x.source() != nullptr) throw;
      return std::nullopt;
    }
  }

  // Halves the step until the objective does not visibly rise.
  bool advance(Matrix params) {
    for (halvings_ = 0; halvings_ < 60; ++halvings_) {
      Point next = evaluate(params);
      if (next.value <=
          here_.value + (1e-12 * (std::abs(here_.value) + family_.weights().mean()))) {
        here_ = std::move(next);
        return true;
      }
      params = (params + here_.params) / 2;
    }
    return false;
  }

  // A step that moves rows only towards their edges could be repeated for ever.
  void judge(const Point& before, Solution& found) {
    const Vector moves =
        furthest_moves(before.scores.view(), here_.scores.view(), family_) / family_.score_size();
    const double move = moves.maxCoeff();
    // Newton's method squares the error, unless the curvature is only the expected one.
    const double left = family_.is_convex() ? square(move) : move;
    const double scale = std::abs(here_.value) + family_.weights().mean();
    flat_steps_ = before.value - here_.value < 1e-10 * scale ? flat_steps_ + 1 : 0;
    found.converged = halvings_ == 0 && left <= std::max(options_.tolerance, 1e-14);
    if (found.converged) return;
    if (flat_steps_ == kMaxFlatSteps - kStepsInDirection) found.direction = here_.params;
    const bool checking = !options_.provisional && moves[0] > 10 * kLeastMove;
    if (checking && moves[1] < kLeastMove / 100) {
      found.direction = here_.params - before.params;
      found.separated = true;
    } else if (checking && flat_steps_ >= kMaxFlatSteps) {
      found.direction = here_.params - found.direction;
      found.separated = true;
    } else {
      found.converged =
          flat_steps_ >= 4 * kMaxFlatSteps || (flat_steps_ >= kMaxFlatSteps && move < 1e-6);
    }
  }

  // The transformed columns have the coefficient 0 beside an offset that holds the whole score.
  void add_errors(Solution& found) {
    const ArrayView& scores = here_.scores.view();
    const Weights weights = transform(scores, Curvature::expected, final_tolerance(problem_.x));
    const auto whole =
        RowValues::of<plus_offset>(scores.source(), scores.rows, 1, scores, family_.offset());
    Response response = family_.response();
    response.offset = whole.view();
    const std::unique_ptr<Family> fitted = family_.on(response);
    Regressors columns(within_.x(), weights, false, penalty_);
    const Reparameterization basis(columns, true);
    std::tie(found.covariance, found.dispersion) = likelihood_errors(
        basis, *fitted, Matrix::Zero(basis.design().cols(), 1), problem_.covariance);
    complete_errors(problem_, within_, here_.params, found);
  }

  static Matrix plus_offset(const ArrayView& scores, const ArrayView& offset) {
    Matrix whole = copy_of(matrix_of(scores));
    for (Index i = 0; offset.given() && i < whole.rows(); ++i) whole(i) += offset(i);
    return whole;
  }

  const Problem& problem_;
  const NullModel& null_;
  const SolverOptions& options_;
  const Family& family_;
  const Factors& factors_;
  MeasuredColumns measured_;
  Penalty penalty_;
  Within within_;
  RowValues working_;
  Point here_;
  Index rank_ = 0;
  Indices aliased_;
  int halvings_ = 0;
  int flat_steps_ = 0;
};

Fit fit_least_squares(const Problem& problem) {
  Effects& effects = *problem.effects;
  const Weights& weights = problem.weights();
  const MeasuredColumns x(problem.x, weights, true);
  const MeasuredColumns y(problem.family->y(), weights, true, "y");
  effects.solver.weigh(effects.factors, weights);
  Within within(effects.factors, effects.solver, sized(x));
  within.transform(sized(y), weights, final_tolerance(problem.x));
  Fit fit = fit_model({within.x(), std::make_shared<Gaussian>(Response{within.y(), weights}), false,
                       measured_ridge(problem.penalty, x), problem.covariance});

  Matrix params(problem.x.cols + effects.factors.levels(), fit.params.cols());
  params << fit.params, within.effects(fit.params).transpose();
  fit.params = std::move(params);
  for (Index t = 0; t < count_of(fit.targets); ++t) {
    const SumsOfSquares& sums = fit.sums[t];
    const double total =
        weights.total() * square(y.spreads[t] * (sums.scale / y.columns.coordinates.scale[t]));
    fit.targets[t].r2_within = fit.targets[t].r2;
    fit.targets[t].r2 = total > 0 ? std::max(0.0, 1 - (sums.residual / total)) : 1;
  }
  complete_errors(problem, within, fit.params, fit);
  if (fit.covariance && fit.covariance->lone.size() > 0) {
    for (ResidualStatistics& target : fit.targets) target.f_statistic = kNaN;
  }
  return fit;
}

}  // namespace

Solution solve_absorbed(const Problem& problem, const NullModel& null,
                        const SolverOptions& options) {
  return AbsorbedNewton(problem, null, options).run();
}

Fit fit_absorbed(const Problem& problem, const SolverOptions& options) {
  if (problem.family->is_least_squares()) return fit_least_squares(problem);
  const NullModel null = fit_null_model({problem.x, problem.family});
  return Report(problem, null)(solve_absorbed(problem, null, options));
}

RowValues fitted_scores(const Problem& problem, const Matrix& params) {
  const ArrayView& x = problem.x;
  if (problem.effects != nullptr)
    return RowValues::of<scores_with_effects>(x.source(), x.rows, 1, x, problem.effects->factors,
                                              params);
  return RowValues::of<scores>(x.source(), x.rows, 1, InputDesign(problem.intercept, x), params);
}

}  // namespace lmfast
