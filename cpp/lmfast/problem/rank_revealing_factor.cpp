#include "lmfast/problem/rank_revealing_factor.hpp"

#include "lmfast/linalg/qr.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// Measures the suspected null vectors on the data, and corrects them by one step of refinement.
bool confirm_null_vectors(Dependence& suspected, const Design& design, const Weights& weights,
                          const Vector& ridge, const Vector& budgets) {
  Matrix& null = suspected.null;
  Images image = images(design, weights, null);
  image.cross += ridge.asDiagonal() * null;
  image.squares += null.cwiseAbs2().transpose() * ridge;
  const Matrix correction = suspected.factor.solve_many(image.cross);
  null -= correction;
  suspected.residuals.resize(null.cols());
  for (Index k = 0; k < null.cols(); ++k) {
    const double unexplained = image.squares[k] - image.cross.col(k).dot(correction.col(k));
    suspected.residuals[k] = std::sqrt(std::max(unexplained, 0.0));
    if (!(unexplained <= budgets.cwiseProduct(null.col(k)).squaredNorm())) return false;
  }
  return true;
}

// A faint ridge Λ adds vᵀΛv to the squared residual of a null vector v, but moves v by only G⁻¹Λv,
// for the Gram matrix G. Taking the whole residual for noise would clean real entries away.
void discount_ridge(Dependence& dependence, const Vector& ridge) {
  if (ridge.isZero(0) || dependence.dropped.empty()) return;
  const Matrix pulls = ridge.asDiagonal() * dependence.null;
  const Matrix moves = dependence.factor.solve_many(pulls);
  for (Index k = 0; k < pulls.cols(); ++k) {
    double& residual = dependence.residuals[k];
    const double of_data = square(residual) - pulls.col(k).dot(dependence.null.col(k));
    residual = std::sqrt(std::max(of_data, 0.0) + std::abs(pulls.col(k).dot(moves.col(k))));
  }
}

}  // namespace

std::optional<RankRevealingFactor> factor_gram(const ConstMatrixRef& gram, const Rounding& rounding,
                                               double total_weight) {
  const Vector norms = rounding.norms(gram);
  const Vector budgets = rounding.budgets(norms, total_weight);
  Factor factor =
      cholesky(copy_of(gram), (kMinPivot * gram.diagonal()).cwiseMax(budgets.cwiseAbs2()));
  const double condition = std::max(1.0, factor.inverse_norm(norms));
  if (condition > kCholeskyLimit) return std::nullopt;

  // No combination of the kept columns may come near its budget. A bound usually shows it.
  double loosest = 0;
  for (const Index j : factor.kept)
    loosest = norms[j] > 0 ? std::max(loosest, budgets[j] / norms[j]) : loosest;
  if (square(loosest) * condition > kRankMargin && factor.inverse_norm(budgets) > kRankMargin)
    return std::nullopt;
  return RankRevealingFactor{suspected_dependence(std::move(factor), gram), {}, condition};
}

RankRevealingFactor analyze_columns(const Design& design, const Weights& weights,
                                    const ConstMatrixRef& gram, const Vector& ridge,
                                    const Rounding& rounding, double cholesky_limit) {
  std::optional<RankRevealingFactor> space = factor_gram(gram, rounding, weights.total());
  if (space && space->condition > cholesky_limit) space.reset();
  if (space && space->full_rank()) return std::move(*space);

  const Vector budgets = rounding.budgets(rounding.norms(gram), weights.total());
  if (!space || !confirm_null_vectors(*space, design, weights, ridge, budgets))
    return analyze_triangle(triangular_factor(design, weights), gram, ridge, rounding,
                            weights.total());
  discount_ridge(*space, ridge);
  space->null_errors = clean_null_vectors(*space, gram.diagonal().cwiseSqrt(), budgets);
  return std::move(*space);
}

RankRevealingFactor analyze_columns(Regressors& x, const ConstMatrixRef& gram) {
  RankRevealingFactor space =
      analyze_columns(x.design(), x.weights(), gram, x.ridge(), x.rounding());
  // A column that float64's rounding explains is dropped under any other, so it raises no doubt.
  const bool certain = space.full_rank() || x.rounding().epsilons.maxCoeff() <= kEpsilon;
  const double condition = certain ? space.condition : kInfinity;
  if (!x.reconsider_rounding(gram, x.weights().total(), condition)) return space;
  return analyze_columns(x.design(), x.weights(), gram, x.ridge(), x.rounding());
}

RankRevealingFactor analyze_triangle(Matrix triangle, const ConstMatrixRef& gram,
                                     const Vector& ridge, const Rounding& rounding,
                                     double total_weight) {
  const Vector norms = rounding.norms(gram);
  const Vector budgets = rounding.budgets(norms, total_weight);
  if (!ridge.isZero(0)) append_rows(triangle, Matrix(ridge.cwiseSqrt().asDiagonal()));
  RankRevealingFactor space{reveal_rank(triangle, budgets, rounding.exact_columns), {}, 1, true};
  space.condition = std::max(1.0, space.factor.inverse_norm(norms));
  discount_ridge(space, ridge);
  space.null_errors = clean_null_vectors(space, gram.diagonal().cwiseSqrt(), budgets);
  return space;
}

NullSpace null_space_as_given(const RankRevealingFactor& space, const Regressors& x) {
  if (space.full_rank()) return {};
  return {x.to_given(space.null), x.scales().asDiagonal() * space.null_errors, x.norm_units()};
}

}  // namespace lmfast
