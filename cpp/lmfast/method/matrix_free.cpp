// L-BFGS with a preconditioner that is exact for a few large columns and diagonal for the rest.
#include "lmfast/linalg/qr.hpp"
#include "lmfast/method/large_columns.hpp"
#include "lmfast/method/methods.hpp"
#include "lmfast/method/penalized_loss.hpp"
#include "lmfast/method/working_loss.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/column_selection.hpp"
#include "lmfast/problem/plan.hpp"
#include "lmfast/problem/rank_revealing_factor.hpp"
#include "lmfast/solver/quasi_newton.hpp"

namespace lmfast {
namespace {

// Says what has been proved right to six digits.
enum class Proof : std::uint8_t { none, of_objective, of_coefficients };

// An objective whose stand-in for the Hessian is exact for the large columns, and diagonal for the
// Schur complement of the others. Scores are coupled as in the ridge.
class DiagonallyScaled final : public Objective {
 public:
  DiagonallyScaled(const LargeColumns& x, bool intercept, const Loss& loss)
      : loss_(loss),
        design_(intercept, x.columns()),
        ridge_{x.ridge()},
        plain_(design_, loss, ridge_, true),
        large_(x.indices()),
        large_values_(materialize(ColumnSubset(intercept, x.columns(), large_))),
        large_norms_(large_values_.cwiseAbs2().colwise().sum().cwiseSqrt()) {}

  Evaluation evaluate(const Vector& point, bool with_hessian) override {
    Evaluation result = plain_.evaluate(point, false);
    // Terms that cancel leave their rounding in each score.
    const double terms =
        large_norms_.dot(Matrix(plain_.shaped(point)(at(large_), kAll)).cwiseAbs().rowwise().sum());
    result.noise = 4 * kEpsilon * terms * std::sqrt(result.value);
    if (with_hessian && result.finite()) result.hessian = preconditioner(plain_.shaped(point));
    return result;
  }
  [[nodiscard]] double hessian_cost() const override { return 2; }
  [[nodiscard]] bool hessian_is_rough() const override { return true; }
  [[nodiscard]] const PenalizedLoss& plain() const { return plain_; }

  // The ridge bounds what the last evaluated point has left to gain: with the large columns
  // eliminated, the Hessian of the others is at least their ridge.
  [[nodiscard]] Proof proof_for(const SolverSummary& summary) const {
    const Evaluation& last = summary.evaluation;
    const double tight = 1e-12 * last.value;
    const auto ridge = ridge_.diagonal.replicate(loss_.width(), 1).array();
    if ((ridge > 0).select(last.gradient.array().square() / ridge, 0).sum() <= tight)
      return Proof::of_coefficients;
    const Preconditioner bound = preconditioner(plain_.shaped(summary.evaluated_point), true);
    if (last.gradient.dot(bound.solve(last.gradient)) <= tight) return Proof::of_coefficients;
    // Even the optimum has a gradient as large as the rounding of its terms.
    const Eigen::ArrayXd squares = bound.diagonal;
    const double terms = last.value + (squares * summary.evaluated_point.array().square()).sum();
    const Vector gradient =
        (last.gradient.array().square() > 1e-26 * terms * squares).select(last.gradient, 0);
    const double allowed = std::max(1e-6 * last.value, 10 * last.noise);
    return gradient.dot(bound.solve(gradient)) <= allowed ? Proof::of_objective : Proof::none;
  }

 private:
  // With more columns than rows, most directions have only a faint ridge as curvature. Steps scaled
  // by the ridge never enter those; with any other diagonal they would, and be slow to leave.
  // Returns the multiple of the ridge to scale by, or 0 to scale by the curvatures themselves.
  [[nodiscard]] double multiple_of_ridge(const Vector& curvatures) const {
    constexpr double kFaint = 300;
    const auto ridge = ridge_.diagonal.array();
    Eigen::ArrayXd ratios = (ridge > 0).select(curvatures.array() / ridge, 0);
    ratios(at(large_)) = 0;
    const Index held = (ratios > kFaint).count();
    return held > design_.rows() ? ratios.sum() / static_cast<double>(held) : 0;
  }

  // With `from_below`, it leaves out the curvature of the other columns wherever there is a ridge.
  [[nodiscard]] Preconditioner preconditioner(const Matrix& params, bool from_below = false) const {
    const Vector& ridge = ridge_.diagonal;
    const Index width = loss_.width();
    const Matrix roots = row_derivatives(design_, loss_, params, Curvature::by_class).roots;
    const Vector row_curvatures = roots.cwiseAbs2().rowwise().sum() / static_cast<double>(width);
    const Weights weights(row_curvatures.size(), ArrayView::of(row_curvatures));
    const Vector squares = column_moments(design_, weights).col(1) / weights.scale();

    const Standardized large = Standardized::as_given(ArrayView::of(large_values_));
    Matrix triangle =
        triangular_factor(InputDesign(false, large), weights) / std::sqrt(weights.scale());
    const Vector floors = Vector(ridge(at(large_))) + (1e-26 * Vector(squares(at(large_))));
    append_rows(triangle, Matrix(floors.cwiseMax(1e-200).cwiseSqrt().asDiagonal()));
    Matrix whitening = Factor{large_, std::move(triangle)}.inverse();
    Matrix overlaps =
        cross(design_, row_curvatures.asDiagonal() * Matrix(large_values_ * whitening));
    const Vector rest =
        (squares - overlaps.cwiseAbs2().rowwise().sum()).cwiseMax(1e-8 * squares) + ridge;
    Vector inverses = (rest.array() > 0).select(rest.cwiseInverse(), 0);
    const double multiple = from_below ? 1 : multiple_of_ridge(rest);
    if (multiple > 0)
      inverses = (ridge.array() > 0).select((multiple * ridge).cwiseInverse(), inverses);
    for (const Index j : large_) inverses[j] = 0;

    Matrix uncouple = cholesky(loss_.ridge_coupling()).solve_many(Matrix::Identity(width, width));
    Vector diagonal = rest;
    diagonal(at(large_)) = Vector(whitening.cwiseAbs2().rowwise().sum().cwiseInverse());
    auto solve = [large = large_, whitening = std::move(whitening), overlaps = std::move(overlaps),
                  inverses = std::move(inverses), uncouple = std::move(uncouple)](const Vector& v) {
      Matrix step(inverses.size(), uncouple.cols());
      for (Index k = 0; k < step.cols(); ++k) {
        const Vector gradient = v.segment(k * step.rows(), step.rows());
        const Vector white = whitening.transpose() * Vector(gradient(at(large)));
        Vector own = inverses.cwiseProduct(gradient - (overlaps * white));
        own(at(large)) = Vector(whitening * Vector(white - (overlaps.transpose() * own)));
        step.col(k) = own;
      }
      if (step.cols() > 1) step *= uncouple;
      return Vector(flat(step));
    };
    return {std::move(solve), diagonal.replicate(width, 1), 1};
  }

  const Loss& loss_;
  InputDesign design_;
  Ridge ridge_;
  PenalizedLoss plain_;
  Indices large_;
  Matrix large_values_;
  Vector large_norms_;
};

std::optional<Solution> solve_identified(const Problem& problem, const NullModel& null,
                                         const SolverOptions& options,
                                         std::optional<int> trial_iterations) {
  const WorkingLoss working(problem);
  const Regressors x(problem);
  const LargeColumns large(x);
  DiagonallyScaled objective(large, x.intercept(), working.loss());

  QuasiNewtonOptions settings;
  settings.tolerance = working.tolerance(options) * working.unit();
  settings.max_iterations =
      options.max_iterations.value_or(trial_iterations.value_or(kMaxIterations));
  // The curvature of least squares never changes, so a new preconditioner would be the same.
  if (problem.family->is_least_squares()) settings.refresh = Refresh::rarely;
  // With so few entries for each column, a long memory would cost more than the pass.
  if (problem.x.table->sparse().starts[problem.x.rows] < 30 * problem.x.cols)
    settings.memory = kShortMemory;
  settings.max_flat_steps = 200;  // Slow steps go on long after the value looks flat.
  const Matrix start = large.rotate(working.start(null, options.start, x.columns().coordinates));
  SolverSummary summary = minimize(objective, flat(start), settings);
  const bool loose = options.tolerance > kLooseTolerance;

  // Steps also look small along a direction with far less curvature than the preconditioner says,
  // so the fit goes on until the bound from the ridge proves the optimum.
  constexpr int kMaxRestarts = 4;
  Proof proof = Proof::none;
  for (int restarts = 0; summary.stop == Stop::converged && !loose; ++restarts) {
    proof = objective.proof_for(summary);
    if (proof == Proof::of_coefficients || restarts >= (proof == Proof::none ? kMaxRestarts : 2))
      break;
    settings.tolerance *= 1e-2;
    summary = resume(objective, summary, summary.point, settings);
  }
  if (summary.stop == Stop::not_finite || !summary.point.allFinite()) {
    require_finite(x.columns().values, "X");
    refuse_overflow();
  }
  if (trial_iterations && proof != Proof::of_coefficients) return std::nullopt;

  Solution found = objective.plain().solution(std::move(summary), Solver::lbfgs);
  if (!loose) found.converged = proof != Proof::none;
  found.params = large.unrotate(std::move(found.params));
  found.rank = x.size();
  return working.finish(std::move(found), x.columns().coordinates);
}

}  // namespace

// The ridge holds every direction but those among the unpenalised columns. If some of those depend
// on others, they are left out, and the solution is then moved to the one of least norm.
std::optional<Solution> solve_matrix_free(const Problem& problem, const NullModel& null,
                                          const SolverOptions& options,
                                          std::optional<int> trial_iterations) {
  const Vector& factors = problem.penalty.factors;
  const Indices free = indices_where(factors.size(), [&](Index j) { return factors[j] == 0; });
  if (free.empty() || count_of(free) > kMaxGramSize)
    return solve_identified(problem, null, options, trial_iterations);
  if (!column_moments(InputDesign(false, problem.x), problem.weights()).col(0).allFinite())
    require_finite(problem.x, "X");
  const ColumnSelection unpenalized(problem, free);
  Regressors x(unpenalized.problem().x, problem.weights(), problem.intercept);
  const Matrix moments = x.settle_gram();
  const RankRevealingFactor space = analyze_columns(x, moments);
  if (space.full_rank()) return solve_identified(problem, null, options, trial_iterations);

  Indices kept = first_indices(problem.x.cols);
  for (const Index j : space.dropped) kept[free[j - x.first_slope()]] = -1;
  std::erase(kept, -1);
  const ColumnSelection rest(problem, kept);
  auto found = solve_identified(rest.problem(), null, rest.options(options), trial_iterations);
  if (!found) return found;

  found->params = rest.expand(found->params);
  auto of_free = found->params(at(unpenalized.places()), kAll);
  Matrix shortest = of_free;
  const NullSpace directions = null_space_as_given(space, x);
  directions.shorten(shortest, x.first_slope());
  of_free = shortest;
  found->aliased = unpenalized.renumbered(directions.involved(x.first_slope()));
  return found;
}

}  // namespace lmfast
