#include "lmfast/fit/within_errors.hpp"

#include "lmfast/family/gaussian.hpp"
#include "lmfast/fit/fit.hpp"
#include "lmfast/inference/lone_directions.hpp"
#include "lmfast/inference/robust.hpp"
#include "lmfast/pass/derivatives.hpp"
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

// Adds up, for each cluster, its rows' parts in the errors of the slopes and of each level's μ.
class LevelSandwich {
 public:
  LevelSandwich(const ArrayView& x, const std::vector<Code>& codes, const Vector& gradients,
                Covariance& covariance, LevelCovariance& levels)
      : x_(matrix_of(x)),
        codes_(codes),
        gradients_(gradients),
        whitening_(covariance.root.transpose() * covariance.coordinates.scale.asDiagonal()),
        levels_(levels),
        parts_(Vector::Zero(levels.weights.size())),
        last_cluster_(levels.weights.size(), -1),
        clusters_(levels.weights.size()) {
    levels.variances.setZero();
    levels.cross.setZero(x_.cols(), levels.weights.size());
  }

  void add(Index cluster, std::span<const Index> rows, bool keeps_parts) {
    sums_.setZero(x_.cols());
    touched_.clear();
    for (const Index row : rows) {
      const Code level = codes_[row];
      sums_ += gradients_[row] * x_.row(row).transpose();
      parts_[level] += gradients_[row] / levels_.weights[level];
      if (std::exchange(last_cluster_[level], cluster) != cluster) touched_.push_back(level);
    }
    std::ranges::sort(touched_);
    for (const Code level : touched_) {
      const double part = std::exchange(parts_[level], 0);
      ++clusters_[level];
      levels_.variances[level] += square(part);
      levels_.cross.col(level) += part * sums_;
      if (keeps_parts)
        kept_.insert(kept_.end(), {static_cast<double>(cluster), static_cast<double>(level), part});
    }
  }

  void finish() {
    levels_.cross = whitening_ * levels_.cross;
    levels_.parts = Eigen::Map<const Matrix>(kept_.data(), 3, count_of(kept_) / 3);
    for (Index level = 0; level < count_of(clusters_); ++level) {
      if (clusters_[level] < 2) levels_.variances[level] = kNaN;
    }
  }

 private:
  Eigen::Map<const Matrix> x_;
  const std::vector<Code>& codes_;
  const Vector& gradients_;
  Matrix whitening_;
  LevelCovariance& levels_;
  Vector sums_;
  Vector parts_;
  Indices last_cluster_;
  Indices clusters_;  // how many each level is in
  std::vector<Code> touched_;
  std::vector<double> kept_;
};

LevelCovariance level_covariance(const Problem& problem, const Within& within, const Matrix& params,
                                 Index rank, Covariance& covariance) {
  const Weights& weights = problem.weights();
  const Factors& factors = problem.effects->factors;
  LevelCovariance levels{.means = within.x_effects(),
                         .mean_errors = within.errors(),
                         .weights = problem.effects->solver.eliminated_weights() / weights.scale()};
  levels.variances = levels.weights.cwiseInverse();
  const CovarianceOptions& options = problem.covariance;
  if (!options.robust()) return levels;

  const RowValues scores = fitted_scores(problem, params);
  const double factor =
      small_sample_factor(options, weights.positive_rows(), rank, covariance.clusters);
  const double sigma = covariance.sigmas[0];
  const Vector gradients = row_derivatives(InputDesign(false, scores.view()), *problem.family,
                                           Matrix::Ones(1, 1), Curvature::none)
                               .by_score *
                           (sigma > 0 ? std::sqrt(factor) / weights.scale() / sigma : 0);
  std::vector<Code> codes(weights.rows());
  factors.read({0, weights.rows()}, codes.data());
  LevelSandwich sums(within.x(), codes, gradients, covariance, levels);
  if (options.cluster.given()) {
    const Clusters clusters(options.cluster, weights);
    const RowsByGroup sorted(clusters.of_rows(), clusters.count());
    Indices rows;
    for (Index k = 0; k < clusters.count(); ++k) {
      rows.assign(sorted.rows.begin() + sorted.starts[k],
                  sorted.rows.begin() + sorted.starts[k + 1]);
      std::erase_if(rows, [&](Index row) { return weights[row] == 0; });
      sums.add(k, rows, true);
    }
  } else {
    for (Index row = 0; row < weights.rows(); ++row) {
      if (weights[row] > 0) sums.add(row, std::span(&row, 1), false);
    }
  }
  sums.finish();
  return levels;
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
