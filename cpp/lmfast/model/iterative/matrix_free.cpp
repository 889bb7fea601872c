#include "lmfast/model/iterative/matrix_free.hpp"

#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/linalg/qr.hpp"
#include "lmfast/model/iterative/large_columns.hpp"
#include "lmfast/model/iterative/penalized_loss.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/solver/quasi_newton.hpp"

namespace lmfast {
namespace {

// What has been shown to be right to six digits.
enum class Proof : std::uint8_t { none, of_objective, of_coefficients };

// The iterations that take about as long as a factorisation would, if one is within reach.
std::optional<int> iterations_worth_trying(const ArrayView& x, Index width) {
  const auto rows = static_cast<double>(x.rows);
  const auto cols = static_cast<double>(x.cols);
  const double factoring = std::pow(static_cast<double>(width) * std::min(rows, cols), 3) +
                           (cols > rows ? rows * rows * cols : 0);
  if (factoring > 1e12) return std::nullopt;
  const double values =
      rows * (x.table->entries_per_row() + static_cast<double>(x.table->dense_cols()));
  const double iteration = 100 * static_cast<double>(width) * (values + (10 * (rows + cols)));
  return static_cast<int>(std::clamp<double>(factoring / iteration, 500, kMostIterations));
}

// In place of the Hessian it gives a matrix that is exact for the large columns, and diagonal for
// what they leave of the others. Scores are coupled as the ridge is.
class DiagonallyScaled final : public Objective {
 public:
  DiagonallyScaled(const LargeColumns& x, bool intercept, const SmoothLoss& loss)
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
    if (with_hessian && result.finite()) result.hessian = metric(plain_.shaped(point));
    return result;
  }
  [[nodiscard]] double hessian_cost() const override { return 2; }
  [[nodiscard]] bool hessian_is_rough() const override { return true; }
  [[nodiscard]] double penalty(const Vector& point) const { return plain_.penalty(point); }

  // The ridge bounds what the last evaluated point has left to gain: with the large columns
  // eliminated, the Hessian of the others is at least their ridge.
  [[nodiscard]] Proof proof_for(const SolverSummary& summary) const {
    const Evaluation& last = summary.evaluation;
    const double tight = 1e-12 * last.value;
    const auto ridge = ridge_.diagonal.replicate(loss_.width(), 1).array();
    if ((ridge > 0).select(last.gradient.array().square() / ridge, 0).sum() <= tight)
      return Proof::of_coefficients;
    const Metric bound = metric(plain_.shaped(summary.evaluated_point), true);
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
  // With more columns than rows, a faint ridge alone holds most directions. Steps that are scaled
  // by the ridge never enter those, where any other diagonal would and then be slow to leave.
  // Returns the multiple of the ridge to scale by, or 0 for the curvatures themselves.
  [[nodiscard]] double multiple_of_ridge(const Vector& curvatures) const {
    constexpr double kFaint = 300;
    const auto ridge = ridge_.diagonal.array();
    Eigen::ArrayXd ratios = (ridge > 0).select(curvatures.array() / ridge, 0);
    ratios(at(large_)) = 0;
    const Index held = (ratios > kFaint).count();
    return held > design_.rows() ? ratios.sum() / static_cast<double>(held) : 0;
  }

  // With `from_below`, it leaves out the curvature of the other columns wherever there is a ridge.
  [[nodiscard]] Metric metric(const Matrix& params, bool from_below = false) const {
    const Vector& ridge = ridge_.diagonal;
    const Index width = loss_.width();
    const Matrix roots = row_derivatives(design_, loss_, params, Curvature::by_class).roots;
    const Vector bends = roots.cwiseAbs2().rowwise().sum() / static_cast<double>(width);
    const Weights weights(bends.size(), ArrayView::of(bends));
    const Vector squares = column_moments(design_, weights).col(1) / weights.scale();

    const Standardized large = Standardized::as_given(ArrayView::of(large_values_));
    Matrix triangle =
        triangular_factor(InputDesign(false, large), weights) / std::sqrt(weights.scale());
    const Vector floors = Vector(ridge(at(large_))) + (1e-26 * Vector(squares(at(large_))));
    absorb_rows(triangle, Matrix(floors.cwiseMax(1e-200).cwiseSqrt().asDiagonal()));
    Matrix whitening = Factor{large_, std::move(triangle)}.inverse();
    Matrix overlaps = cross(design_, bends.asDiagonal() * Matrix(large_values_ * whitening));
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

  const SmoothLoss& loss_;
  InputDesign design_;
  Ridge ridge_;
  PenalizedLoss plain_;
  Indices large_;
  Matrix large_values_;
  Vector large_norms_;
};

}  // namespace

std::optional<MatrixFreeFit> fit_matrix_free(const Regressors& x, const SmoothLoss& loss,
                                             const Matrix& start, double tolerance,
                                             std::optional<int> max_iterations) {
  const bool loose = tolerance > 1e-6;  // which is the caller's own choice
  const std::optional<int> worth_trying =
      max_iterations || loose ? std::nullopt
                              : iterations_worth_trying(x.columns().values, loss.width());
  const int limit = max_iterations.value_or(worth_trying.value_or(kMostIterations));
  const LargeColumns large(x);
  DiagonallyScaled objective(large, x.intercept(), loss);
  QuasiNewtonOptions options;
  options.tolerance = tolerance;
  options.max_iterations = limit;
  options.most_flat_steps = 200;  // slow steps go on long after the value looks flat
  const Matrix rotated_start = large.rotate(start);
  SolverSummary summary = minimize(objective, flat(rotated_start), options);
  // Steps also look small where a direction is far softer than the metric says, so the fit goes on
  // until the ridge vouches for it.
  constexpr int kMostRestarts = 4;
  Proof proof = Proof::none;
  for (int restarts = 0; summary.stop == Stop::converged && !loose; ++restarts) {
    proof = objective.proof_for(summary);
    if (proof == Proof::of_coefficients || restarts >= (proof == Proof::none ? kMostRestarts : 2))
      break;
    options.tolerance *= 1e-2;
    options.max_iterations = limit + 1 - static_cast<int>(summary.history.size());
    SolverSummary more = minimize(objective, summary.point, options);
    more.history.insert(more.history.begin(), summary.history.begin(), summary.history.end() - 1);
    if (more.stop == Stop::stalled) more.stop = Stop::converged;  // The proof will tell.
    summary = std::move(more);
  }
  if (summary.stop == Stop::not_finite || !summary.point.allFinite()) {
    require_finite(x.columns().values, "X");
    refuse_overflow();
  }
  if (worth_trying && proof != Proof::of_coefficients) return std::nullopt;
  MatrixFreeFit fit{start, summary.history.back() - objective.penalty(summary.point),
                    std::move(summary.history),
                    loose ? summary.stop == Stop::converged : proof != Proof::none};
  flat(fit.params) = summary.point;
  fit.params = large.unrotate(std::move(fit.params));
  return fit;
}

}  // namespace lmfast
