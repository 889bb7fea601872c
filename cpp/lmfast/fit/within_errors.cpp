#include "lmfast/fit/within_errors.hpp"

#include "lmfast/family/gaussian.hpp"
#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/level_covariance.hpp"
#include "lmfast/inference/lone_directions.hpp"
#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/reparameterization.hpp"

namespace lmfast {
namespace {

// Clusters are searched one by one while their Gram matrices hold no more than this.
constexpr Index kMaxValuesInGrams = 1 << 20;
constexpr Index kMaxSearchedClusters = 2000;

// The transformation spreads a lone direction over other clusters, but leaves more than this share
// of its sum of squares in its own.
constexpr double kLeastOwnShare = 0.3;

Vector largest_code(const ArrayView& cluster) {
  if (Source* source = cluster.source())
    return source->run<largest_code, keep_larger<Vector>>(cluster);
  std::vector<Code> codes(cluster.rows);
  read_codes(cluster, {0, cluster.rows}, 0, codes.data());
  return Vector::Constant(1, std::ranges::max(codes));
}

Matrix weights_outside(const Weights& weights, const ArrayView& cluster, double code) {
  return Matrix::NullaryExpr(cluster.rows, 1, [&](Index i, Index) {
    return cluster(i) == code ? 0 : weights[i] / weights.scale();
  });
}

// The directions of the slopes, in the given units, that the other clusters leave unidentified.
Matrix null_without(const Problem& problem, const ArrayView& cluster, Index code) {
  const DerivedWeights others(
      problem.weights(),
      RowValues::of<weights_outside>(cluster.source(), cluster.rows, 1, problem.weights(), cluster,
                                     static_cast<double>(code)));
  const auto squares = std::make_shared<Gaussian>(Response{problem.family->y().column(0), *others});
  const Factors& factors = problem.effects->factors;
  Effects effects(factors, Cells::of(factors, *squares), true);
  const Fit fit = fit_model({problem.x, squares, false, {}, {Errors::classical}, &effects});
  if (!fit.covariance || fit.covariance->null.size() == 0) return {};
  return fit.covariance->coordinates.scale.asDiagonal() * fit.covariance->null;
}

// The directions of the slopes that move just one cluster or row, with the help of an intercept.
Matrix lone_without_effects(const Problem& problem, const ArrayView& cluster) {
  Regressors columns(problem.x, problem.weights(), true);
  const Reparameterization basis(columns, false);
  const Matrix found = lone_directions(basis.design(), problem.weights(), cluster);
  return found.size() == 0 ? found : basis.to_given(found).bottomRows(problem.x.cols);
}

// Among few clusters, each one that holds much of some direction is left out in turn. That finds
// the directions that are lone only with the help of the effects, too.
void add_lone_directions(const Problem& problem, const Within& within, const ArrayView& cluster,
                         Covariance& covariance) {
  const Weights& weights = problem.weights();
  const Standardized columns{within.x(), covariance.coordinates};
  const InputDesign design(false, columns);
  const Index cols = design.cols();
  const auto add = [&](const Matrix& given) {
    if (given.size() == 0) return;
    const Matrix found = covariance.coordinates.scale.cwiseInverse().asDiagonal() * given;
    const Vector squares = images(design, weights, found).squares / weights.scale();
    for (Index k = 0; k < found.cols(); ++k) {
      // A direction that no cluster identifies is null, and not lone.
      if (squares[k] * weights.scale() < 1e-16 * weights.total() * found.col(k).squaredNorm())
        continue;
      covariance.lone.conservativeResize(cols, covariance.lone.cols() + 1);
      covariance.lone.rightCols(1) = found.col(k) / std::sqrt(squares[k]);
    }
  };
  const Index count = cluster.given() && covariance.clusters <= kMaxSearchedClusters
                          ? static_cast<Index>(largest_code(cluster)[0]) + 1
                          : 0;
  if (count == 0 || count * cols * cols > kMaxValuesInGrams)
    return add(lone_without_effects(problem, cluster));
  const Matrix grams = grams_by_group(design, weights, cluster, count);
  Matrix total = Matrix::Zero(cols, cols);
  for (Index code = 0; code < count; ++code) total += grams.middleCols(code * cols, cols);
  const Matrix root = cholesky(total).whitening(cols);
  for (Index code = 0; code < count; ++code) {
    Matrix room = -root.transpose() * grams.middleCols(code * cols, cols) * root;
    room.diagonal().array() += kLeastOwnShare;
    if (cholesky(room, Vector::Zero(room.cols())).rank() < room.cols())
      add(null_without(problem, cluster, code));
  }
}

}  // namespace

void complete_errors(const Problem& problem, const Within& within, const Matrix& params,
                     Solution& found) {
  if (!found.covariance) return;
  Covariance& covariance = *found.covariance;
  const ArrayView& cluster = problem.covariance.cluster;
  const Index ways =
      problem.covariance.robust() && found.rank > 0 ? std::max<Index>(cluster.cols, 1) : 0;
  for (Index way = 0; way < ways; ++way)
    add_lone_directions(problem, within, cluster.given() ? cluster.column(way) : cluster,
                        covariance);
  if (problem.effects->keeps_terms)
    covariance.levels = level_covariance(problem, within, params, found.rank, covariance);
}

}  // namespace lmfast
