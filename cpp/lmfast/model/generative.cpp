#include "lmfast/model/generative.hpp"

#include "lmfast/linalg/semidefinite.hpp"
#include "lmfast/model/class_gaussians.hpp"

namespace lmfast {
namespace {

constexpr double kCovarianceNoise = 1000 * kEpsilon;

// The identity is that of the given units, less any column that is the same in every row.
void shrink(MatrixRef covariance, const ClassGaussians& classes, double shrinkage) {
  const Eigen::ArrayXd varies = (classes.floors.array() > 0).cast<double>();
  if (shrinkage == 0 || varies.sum() == 0) return;
  const Eigen::ArrayXd units = (classes.scale / classes.scale.minCoeff()).array().square();
  const double mean_variance = (covariance.diagonal().array() / units).sum() / varies.sum();
  covariance *= 1 - shrinkage;
  covariance.diagonal().array() += shrinkage * mean_variance * units * varies;
  if (!covariance.allFinite())
    throw InvalidInput("the columns of X differ too much in size for shrinkage");
}

// With one covariance for all classes, the log-odds against the first is 0 midway between the two
// means, but for the priors. `slopes` are in the given units, one column for each class.
Matrix linear_posterior(const ClassGaussians& classes, const Matrix& slopes) {
  const Index width = slopes.cols() - 1;
  Matrix params(1 + slopes.rows(), width);
  params.bottomRows(slopes.rows()) = slopes.rightCols(width);
  for (Index k = 1; k <= width; ++k) {
    const Vector midway = (classes.means.col(k) + classes.means.col(0)) / 2;
    params(0, k - 1) = std::log(classes.priors[k] / classes.priors[0]) - slopes.col(k).dot(midway);
  }
  return params;
}

// The whitening R⁻¹ of a covariance, after giving the floor to each column that the others explain
// entirely. Returns log det R.
double whiten(Matrix covariance, const ClassGaussians& classes, MatrixRef whitening) {
  const Vector least = (1e-10 * covariance.diagonal()).cwiseMax(classes.rounding.cwiseAbs2());
  const Indices explained = cholesky(covariance, least).dropped(covariance.cols());
  for (const Index j : explained) covariance(j, j) += classes.floors[j];
  const Factor factor = cholesky(std::move(covariance));
  whitening(at(factor.kept), at(factor.kept)) = factor.inverse();
  return factor.r.diagonal().array().log().sum();
}

}  // namespace

GenerativeFit fit_lda(const LabelledData& data, double shrinkage) {
  const ClassGaussians classes(data, Scatter::pooled);
  GenerativeFit fit = classes.describe(classes.covariances);
  shrink(fit.spread, classes, shrinkage);
  const Semidefinite covariance(fit.spread, classes.scale, kCovarianceNoise, classes.rounding);
  const Matrix differences = classes.scale.cwiseInverse().asDiagonal() * classes.differences;
  Matrix slopes = covariance.solve(differences);
  fit.rank = 1 + covariance.rank();

  // Along a null vector nothing varies within classes. If it differs between them, it decides.
  const Vector noise =
      (std::sqrt(kCovarianceNoise) * fit.spread.diagonal().cwiseSqrt()) + (4 * classes.rounding);
  for (const auto null : covariance.null_vectors().colwise()) {
    const Eigen::RowVectorXd positions = null.transpose() * differences;
    const double range = positions.maxCoeff() - positions.minCoeff();
    if (range <= noise.dot(null.cwiseQuotient(classes.scale).cwiseAbs())) continue;
    slopes += null * (positions / (kVarianceFloor * square(range)));
    ++fit.rank;
  }
  fit.params = linear_posterior(classes, slopes);
  return fit;
}

GenerativeFit fit_qda(const LabelledData& data, double shrinkage) {
  const ClassGaussians classes(data, Scatter::by_class);
  const Index cols = data.x.cols;
  GenerativeFit fit = classes.describe(classes.covariances);
  fit.whitening = Matrix::Zero(cols, cols * data.classes);
  fit.constants = classes.priors.array().log();
  for (Index k = 0; k < data.classes; ++k) {
    auto covariance = fit.spread.middleCols(k * cols, cols);
    shrink(covariance, classes, shrinkage);
    fit.constants[k] -= whiten(covariance, classes, fit.whitening.middleCols(k * cols, cols));
  }
  return fit;
}

GenerativeFit fit_gaussian_nb(const LabelledData& data, bool shared_variance) {
  const ClassGaussians classes(data, Scatter::diagonal);
  GenerativeFit fit =
      classes.describe(shared_variance ? Matrix(classes.pooled_variances) : classes.variances);
  const Eigen::ArrayXXd floored =
      (fit.spread.array() > 0).select(fit.spread, classes.floors.replicate(1, fit.spread.cols()));
  const Eigen::ArrayXXd precisions = (floored > 0).select(floored.inverse(), 0);
  if (shared_variance) {
    const Vector gains = precisions.col(0) * classes.scale.array();
    fit.params = linear_posterior(classes, gains.asDiagonal() * classes.differences);
    fit.rank = 1 + (precisions > 0).count();
  } else {
    fit.whitening = precisions.sqrt();
    fit.constants = classes.priors.array().log() +
                    ((precisions > 0).select(precisions.log(), 0).colwise().sum().transpose() / 2);
  }
  return fit;
}

GenerativeFit fit_bernoulli_nb(const LabelledData& data, double alpha) {
  const ClassTotals classes(data);
  const Index cols = data.x.cols;
  const ClassSums counts =
      class_sums(data.x, data.y, classes.weights, Matrix::Zero(cols, data.classes),
                 Vector::Ones(cols), Scatter::indicators);
  if (!counts.sums.allFinite()) require_finite(data.x, "X");

  // Without smoothing this is the limit as alpha falls to 0: a count of 0 stands for e^−10000, so
  // an impossible class gets probability 0, and a row that no class allows still gets an answer.
  constexpr double kLogOfNothing = -1e4;
  const double smoothing = alpha * classes.weights.scale();
  const Eigen::ArrayXXd on = counts.sums.array() + smoothing;
  const Eigen::ArrayXXd off = counts.squares.array() + smoothing;
  const Eigen::ArrayXXd log_total = (on + off).log();
  const Eigen::ArrayXXd log_on = on.log().max(kLogOfNothing) - log_total;
  const Eigen::ArrayXXd log_off = off.log().max(kLogOfNothing) - log_total;

  // A column that is the same in every row says nothing, though smoothing would have it favour the
  // larger classes.
  const Vector varies =
      (counts.sums.rowwise().sum().array() > 0 && counts.squares.rowwise().sum().array() > 0)
          .cast<double>();
  Matrix scores(1 + cols, data.classes);
  scores.row(0) =
      classes.priors.array().log().matrix().transpose() + (varies.transpose() * log_off.matrix());
  scores.bottomRows(cols) = varies.asDiagonal() * (log_on - log_off).matrix();
  return {.priors = classes.priors,
          .means = on / (on + off),
          .n_obs = classes.weights.positive_rows(),
          .params = scores.rightCols(data.classes - 1).colwise() - scores.col(0),
          .rank = 1 + static_cast<Index>(varies.sum())};
}

}  // namespace lmfast
