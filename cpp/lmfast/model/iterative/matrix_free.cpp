#include "lmfast/model/iterative/matrix_free.hpp"

#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/linalg/qr.hpp"
#include "lmfast/model/iterative/penalized_loss.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/solver/quasi_newton.hpp"

namespace lmfast {
namespace {

// The intercept, dense columns and nearly full sparse ones, as far as there is room for them.
// These are the columns that can be large and nearly dependent, as two timestamps are.
Indices full_columns(const Regressors& x) {
  constexpr Index kMost = 64;
  const ArrayView& values = x.columns().values;
  Eigen::VectorXi stored = Eigen::VectorXi::Zero(values.cols);
  const Index rows = std::min<Index>(values.rows, 64);
  for (Index k = 0; k < rows; ++k)
    values.table->for_each_stored(k * values.rows / rows, [&](Index j, double) { ++stored[j]; });
  Indices full = first_indices(x.first_slope());
  for (Index j = 0; j < values.cols && count_of(full) < kMost; ++j) {
    if (4 * Index{stored[j]} >= 3 * rows) full.push_back(x.first_slope() + j);
  }
  return full;
}

// In place of the Hessian it gives a matrix that is exact for the full columns, and diagonal for
// what they leave of the others. Scores are coupled as the ridge is.
class DiagonallyScaled final : public Objective {
 public:
  DiagonallyScaled(const Regressors& x, const SmoothLoss& loss)
      : x_(x),
        loss_(loss),
        design_(x.intercept(), x.columns()),
        ridge_{x.ridge()},
        plain_(design_, loss, ridge_, true),
        full_(full_columns(x)),
        full_values_(materialize(ColumnSubset(x.intercept(), x.columns(), full_))),
        full_norms_(full_values_.cwiseAbs2().colwise().sum().cwiseSqrt()) {}

  Evaluation evaluate(const Vector& point, bool with_hessian) override {
    Evaluation result = plain_.evaluate(point, false);
    // Terms that cancel leave their rounding in each score.
    const double terms =
        full_norms_.dot(Matrix(plain_.shaped(point)(at(full_), kAll)).cwiseAbs().rowwise().sum());
    result.noise = 4 * kEpsilon * terms * std::sqrt(result.value);
    if (with_hessian && result.finite()) result.hessian = metric(plain_.shaped(point));
    return result;
  }
  [[nodiscard]] double hessian_cost() const override { return 2; }
  [[nodiscard]] bool hessian_is_rough() const override { return true; }
  [[nodiscard]] double penalty(const Vector& point) const { return plain_.penalty(point); }

  // The squared gradient, by the metric.
  double steepness(const Vector& point) {
    const Vector gradient = plain_.evaluate(point, false).gradient;
    return gradient.dot(metric(plain_.shaped(point)).solve(gradient));
  }

 private:
  [[nodiscard]] Metric metric(const Matrix& params) const {
    const Index width = loss_.width();
    const Matrix roots = row_derivatives(design_, loss_, params, Curvature::by_class).roots;
    const Vector bends = roots.cwiseAbs2().rowwise().sum() / static_cast<double>(width);
    const Weights weights(bends.size(), ArrayView::of(bends));
    const Vector squares = column_moments(design_, weights).col(1) / weights.scale();

    const Standardized full = Standardized::as_given(ArrayView::of(full_values_));
    Matrix triangle =
        triangular_factor(InputDesign(false, full), weights) / std::sqrt(weights.scale());
    const Vector floors = Vector(x_.ridge()(at(full_))) + (1e-26 * Vector(squares(at(full_))));
    absorb_rows(triangle, Matrix(floors.cwiseMax(1e-200).cwiseSqrt().asDiagonal()));
    Matrix whitening = Factor{full_, std::move(triangle)}.inverse();
    Matrix overlaps = cross(design_, bends.asDiagonal() * Matrix(full_values_ * whitening));
    const Vector rest =
        (squares - overlaps.cwiseAbs2().rowwise().sum()).cwiseMax(1e-8 * squares) + x_.ridge();
    Vector inverses = (rest.array() > 0).select(rest.cwiseInverse(), 0);
    for (const Index j : full_) inverses[j] = 0;

    Matrix uncouple = cholesky(loss_.ridge_coupling()).solve_many(Matrix::Identity(width, width));
    Vector diagonal = rest;
    diagonal(at(full_)) = Vector(whitening.cwiseAbs2().rowwise().sum().cwiseInverse());
    auto solve = [full = full_, whitening = std::move(whitening), overlaps = std::move(overlaps),
                  inverses = std::move(inverses), uncouple = std::move(uncouple)](const Vector& v) {
      Matrix step(inverses.size(), uncouple.cols());
      for (Index k = 0; k < step.cols(); ++k) {
        const Vector gradient = v.segment(k * step.rows(), step.rows());
        const Vector white = whitening.transpose() * Vector(gradient(at(full)));
        Vector own = inverses.cwiseProduct(gradient - (overlaps * white));
        own(at(full)) = Vector(whitening * Vector(white - (overlaps.transpose() * own)));
        step.col(k) = own;
      }
      if (step.cols() > 1) step *= uncouple;
      return Vector(flat(step));
    };
    return {std::move(solve), diagonal.replicate(width, 1), 1};
  }

  const Regressors& x_;
  const SmoothLoss& loss_;
  InputDesign design_;
  Ridge ridge_;
  PenalizedLoss plain_;
  Indices full_;
  Matrix full_values_;
  Vector full_norms_;
};

}  // namespace

MatrixFreeFit fit_matrix_free(const Regressors& x, const SmoothLoss& loss, const Matrix& start,
                              double tolerance, int max_iterations) {
  DiagonallyScaled objective(x, loss);
  QuasiNewtonOptions options;
  options.tolerance = tolerance;
  options.max_iterations = max_iterations;
  options.most_flat_steps = 200;  // slow steps go on long after the value looks flat
  SolverSummary summary = minimize(objective, flat(start), options);
  // Steps also look small where a direction is far softer than the metric says. The ridge bounds
  // what could still be gained, and if that is much, the fit goes on.
  const Vector ridge = x.ridge().replicate(loss.width(), 1);
  const auto doubtful = [&] {
    const Vector gains = summary.evaluation.gradient.cwiseAbs2().cwiseQuotient(ridge);
    return (ridge.array() > 0).select(gains, 0).sum() > 1e-6 * summary.history.back();
  };
  if (summary.stop == Stop::converged && doubtful()) {
    options.tolerance *= 1e-6;
    options.max_iterations =
        std::min(max_iterations, 100 + (2 * static_cast<int>(summary.history.size())));
    SolverSummary more = minimize(objective, summary.point, options);
    more.history.insert(more.history.begin(), summary.history.begin(), summary.history.end() - 1);
    const double blur = std::max(1e-12 * summary.history.back(), summary.evaluation.noise);
    const double gain = summary.history.back() - more.history.back();
    // Where the values cannot tell which point is better, the gradients still can.
    if (gain > blur) {
      summary = std::move(more);
    } else if (gain > -blur &&
               objective.steepness(more.point) < objective.steepness(summary.point)) {
      summary.point = std::move(more.point);
    }
  }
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
