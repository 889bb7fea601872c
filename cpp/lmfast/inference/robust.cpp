#include "lmfast/inference/robust.hpp"

#include "lmfast/inference/lone_directions.hpp"
#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/linalg/qr.hpp"

namespace lmfast {
namespace {

// Returns the meat of the whitened parameters as a triangle. Where residuals differ hugely in size,
// a sum has lost its small directions, and then `retake` must find them by QR.
Meat whitened(const Meat& meat, const Matrix& root, const auto& retake) {
  Matrix triangle = Matrix::Zero(root.cols(), root.cols());
  if (!meat.triangular && triangle.size() > 0) {
    const Matrix white = product(root.transpose(), product(meat.sum, root));
    const Factor factor = cholesky(white);
    const Vector size = Vector::Constant(white.cols(), std::sqrt(white.diagonal().maxCoeff()));
    if (factor.rank() == (white.diagonal().array() != 0).count() &&
        factor.inverse_norm(size) < 1e5) {
      triangle(at(factor.kept), at(factor.kept)) = factor.r;
      return {triangle, true, meat.clusters};
    }
  }
  if (triangle.size() > 0)
    append_rows(triangle, product(meat.triangular ? meat.sum : retake().sum, root));
  return {triangle, true, meat.clusters};
}

}  // namespace

double small_sample_factor(const CovarianceOptions& options, Index rows, Index rank,
                           Index clusters) {
  const double few_clusters = clusters > 0 ? 1 + (1 / static_cast<double>(clusters - 1)) : 1;
  if (options.errors != Errors::hc1 && options.errors != Errors::hac) return few_clusters;
  const Index parameters =
      rank + (clusters > 0 ? options.absorbed_across_clusters : options.absorbed);
  return few_clusters * static_cast<double>(rows - Index{clusters > 0}) /
         static_cast<double>(rows - parameters);
}

RobustErrors::RobustErrors(const CovarianceOptions& options, const Weights& weights, Index rank)
    : options_(options), weights_(weights), rank_(rank) {
  const Index rows = weights.positive_rows();
  if (rows <= rank + options.absorbed) {
    throw InvalidInput("robust errors need residual degrees of freedom, but " +
                       std::to_string(rows) + " rows are fitted by " +
                       std::to_string(rank + options.absorbed) + " parameters");
  }
  for (Index way = 0; way < options.cluster.cols; ++way)
    clusters_.emplace_back(options.cluster.column(way), weights);
  if (clusters_.size() == 2) clusters_.emplace_back(options.cluster, weights);
  if (!clusters_.empty()) recipe_.clusters = &clusters_.front();
  if (options.errors == Errors::hc2) recipe_.leverage_power = 0.5;
  if (options.errors == Errors::hc3) recipe_.leverage_power = 1;
  if (options.errors != Errors::hac) return;
  recipe_.lags = options.lags.value_or(default_lags(rows));
  recipe_.weights = &weights;
  if (recipe_.lags >= rows) {
    throw InvalidInput("lags must be less than the number of rows, which is " +
                       std::to_string(rows));
  }
}

MeatRoots RobustErrors::meat_roots(const Design& design, const Loss& loss, const Matrix& params,
                                   const Information& information) const {
  MeatRoots roots;
  std::vector<Meat> ways;
  for (Index way = 0; way < std::max<Index>(count_of(clusters_), 1); ++way) {
    MeatRecipe recipe = recipe_;
    recipe.root = &information.root;
    if (way > 0) recipe.clusters = &clusters_[way];
    const auto take = [&](bool triangular) {
      recipe.triangular = triangular;
      return sandwich(design, loss, params, information.whitening, Curvature::none, &recipe).meat;
    };
    const bool taken = way == 0 && information.meat.sum.size() > 0;
    ways.push_back(whitened(taken ? information.meat : take(false), information.root,
                            [&] { return take(true); }));
    if (!clusters_.empty() && ways.back().clusters < 2) {
      throw InvalidInput(
          "cluster puts every row of positive weight in a single cluster; cluster-robust errors "
          "need at least two, and are reliable with dozens");
    }
    // A lone direction has no gradient in any cluster, so only a singular meat calls for a search.
    const Vector pivots = ways.back().sum.diagonal().cwiseAbs();
    if (way < 2 && pivots.size() > 0 && pivots.minCoeff() < 1e-4 * pivots.maxCoeff())
      roots.singular.push_back(way);
  }
  roots.clusters = std::ranges::min(ways, {}, &Meat::clusters).clusters;
  // With absorbed effects, fixest corrects every way by the smaller number of clusters.
  for (Meat& way : ways) {
    way.sum *=
        std::sqrt(small_sample_factor(options_, weights_.positive_rows(), rank_,
                                      options_.absorbed > 0 ? roots.clusters : way.clusters));
  }
  if (ways.size() > 1) {
    append_rows(ways[0].sum, ways[1].sum);
    roots.overlap = ways[2].sum.transpose();
  }
  roots.added = ways[0].sum.transpose();
  return roots;
}

Matrix RobustErrors::lone(const Design& design, const Indices& ways) const {
  Matrix all(design.cols(), 0);
  for (const Index way : ways) {
    const Matrix own = lone_directions(
        design, weights_, clusters_.empty() ? ArrayView{} : options_.cluster.column(way));
    all.conservativeResize(Eigen::NoChange, all.cols() + own.cols());
    if (own.size() > 0) all.rightCols(own.cols()) = own;
  }
  return all;
}

}  // namespace lmfast
