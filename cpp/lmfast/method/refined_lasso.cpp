// Coordinate descent on a Gram matrix in float32, repeated from the exact gradient.
#include "lmfast/method/methods.hpp"
#include "lmfast/method/rough_gram.hpp"
#include "lmfast/method/working_loss.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/solver/coordinate_descent.hpp"

namespace lmfast {

std::optional<Solution> solve_refined_lasso(const Problem& problem) {
  constexpr int kMaxRounds = 6;
  const Weights& weights = problem.weights();
  Regressors x(problem.x, weights, problem.intercept);
  const MeasuredColumns y(problem.family->y(), weights, problem.intercept, "y");
  const std::optional<RoughGram> rough = rough_gram(x, y.columns);
  if (!rough) return std::nullopt;
  const Index size = x.size();
  const Matrix gram = rough->moments.topLeftCorner(size, size);
  const Vector norms = gram.diagonal().cwiseSqrt();
  const MeasuredColumns columns(x.columns(), rough->moments, weights.total(), x.intercept());
  const WorkingLoss working(problem, y);
  const WorkingPenalty penalty(problem, columns, working.response_scale());
  const ElasticNet net = penalty(1);
  const InputDesign design(x.intercept(), x.columns());

  CoordinateDescent descent(std::make_unique<DenseQuadratic>(gram));
  Vector point = net.nearest(Vector::Zero(size));
  Derivatives at{{}, (gram * point) - rough->moments.col(size).head(size)};
  for (int round = 0; round < kMaxRounds; ++round) {
    if (!descent.minimize(point, at.gradient, net, std::sqrt(rough->moments(size, size)))) break;
    const Vector step = descent.point() - point;
    point = descent.point();
    const double left = kRoughGramError * rough->space.condition * norms.cwiseProduct(step).norm();
    if (round > 0 && left <= 1e-11 * norms.cwiseProduct(point).norm()) {
      const double loss = at.totals.loss + step.dot(at.gradient.col(0) + (gram * step / 2));
      Solution found{.params = point, .loss = loss, .solver = Solver::coordinate_descent};
      settle_ties({}, point, first_indices(size), penalty, x.intercept(), found);
      return working.finish(std::move(found), x.columns().coordinates);
    }
    at = derivatives(design, working.loss(), point);
  }
  return std::nullopt;
}

}  // namespace lmfast
