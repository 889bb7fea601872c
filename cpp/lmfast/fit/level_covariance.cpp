#include "lmfast/fit/level_covariance.hpp"

#include "lmfast/inference/robust.hpp"
#include "lmfast/pass/derivatives.hpp"

namespace lmfast {
namespace {

// Adds up, for each cluster, its rows' parts in the errors of the slopes and of each level's μ.
class LevelSandwich {
 public:
  LevelSandwich(const ArrayView& x, const std::vector<Code>& codes, const Vector& gradients,
                const Covariance& covariance, LevelCovariance& levels)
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

}  // namespace

LevelCovariance level_covariance(const Problem& problem, const Within& within, const Matrix& params,
                                 Index rank, const Covariance& covariance) {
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

}  // namespace lmfast
