#include "lmfast/model/generative.hpp"

#include "lmfast/generative/class_covariance.hpp"
#include "lmfast/generative/wide_inverse.hpp"

namespace lmfast {
namespace {

// Returns what shrinkage adds to the diagonal. The identity is that of the given units. It leaves
// out any column that is the same in every row, unless those are to count.
Vector shrinkage_ridge(const Vector& variances, const ClassGaussians& classes, double shrinkage,
                       bool count_constants) {
  Eigen::ArrayXd varies = (classes.floors.array() > 0).cast<double>();
  if (count_constants && varies.sum() > 0) varies.setOnes();
  if (shrinkage == 0 || varies.sum() == 0) return Vector::Zero(varies.size());
  const Eigen::ArrayXd units = (classes.scale / classes.scale.minCoeff()).array().square();
  const double mean_variance = (variances.array() / units).sum() / varies.sum();
  Vector added = shrinkage * mean_variance * units * varies;
  if (!added.allFinite())
    throw InvalidInput("the columns of X differ too much in size for shrinkage");
  return added;
}

Vector shrink(MatrixRef covariance, const ClassGaussians& classes, double shrinkage,
              bool count_constants) {
  Vector added = shrinkage_ridge(covariance.diagonal(), classes, shrinkage, count_constants);
  if (shrinkage > 0) covariance *= 1 - shrinkage;
  covariance.diagonal() += added;
  return added;
}

// With one covariance for all classes, the log-odds of one against another is 0 midway between
// their means, but for the priors. slopes_for(differences of means) works in the given units.
template <class SlopesFor>
void set_linear_posterior(GenerativeFit& fit, const ClassGaussians& classes,
                          const SlopesFor& slopes_for) {
  const Index count = classes.totals.size();
  const auto about = [&](Index reference) {
    const Matrix differences =
        classes.scale.cwiseInverse().asDiagonal() * classes.differences(reference);
    const Matrix slopes = slopes_for(differences);
    Matrix params(1 + classes.cols(), count);
    params << (classes.priors / classes.priors[reference]).array().log().matrix().transpose() -
                  (slopes.cwiseProduct(differences).colwise().sum() / 2),
        slopes;
    return params;
  };
  Matrix local = about(0);
  fit.params = local.rightCols(count - 1);
  const auto slopes = fit.params.bottomRows(classes.cols());
  fit.params.row(0) -= classes.means.col(0).transpose() * slopes;

  constexpr double kHarmless = 1e6;  // terms of this size leave ten decimals in the log-odds
  if ((classes.means.cwiseAbs().transpose() * slopes.cwiseAbs()).maxCoeff() < kHarmless) return;

  // One reference serves all the classes that are near it.
  std::vector<double> blocks;
  Indices unserved = first_indices(count);
  while (!unserved.empty()) {
    const Index reference = unserved.front();
    if (reference > 0) local = about(reference);
    blocks.insert(blocks.end(), local.data(), local.data() + local.size());
    std::erase_if(unserved, [&](Index k) {
      const Vector gap = (classes.means.col(k) - classes.means.col(reference)).cwiseAbs();
      return k == reference || gap.dot(local.col(k).tail(gap.size()).cwiseAbs()) < kHarmless;
    });
  }
  fit.local_params =
      Eigen::Map<const Matrix>(blocks.data(), local.rows(), count_of(blocks) / local.rows());
}

GenerativeFit fit_wide_lda(const ClassGaussians& classes, double shrinkage, bool count_constants) {
  const Vector factors = (classes.pooled_variances.array() > 0).cast<double>() *
                         std::sqrt((1 - shrinkage) / classes.totals.sum());
  const auto write_root = [&](const Matrix& rows, MatrixRef out) {
    const InputDesign transposed(false, ArrayView::of(rows).transposed());
    for_each_task(Partition(rows.cols(), 64, static_cast<double>(20 * rows.rows())),
                  [&](RowRange part) {
                    auto block = out.middleRows(part.first, part.count);
                    transposed.pack(part, block);
                    block.array().colwise() *= factors.segment(part.first, part.count).array();
                  });
  };
  const Index count = classes.roots.rows();
  const Vector ridge =
      shrinkage_ridge(classes.pooled_variances, classes, shrinkage, count_constants);
  GenerativeFit fit = classes.outline(allocate_matrix(classes.cols(), count + 1));
  write_root(classes.roots, fit.dispersion.leftCols(count));
  fit.dispersion.rightCols(1) = ridge;

  // The rank is judged on the rows themselves, each of which has its own rounding.
  const LabelledData& data = classes.data;
  Matrix root = allocate_matrix(classes.cols(), count);
  write_root(classes.rows_within(data.x, data.y, Weights(data.x.rows, data.sample_weight)), root);
  const WideInverse inverse(classes, root, ridge);
  set_linear_posterior(fit, classes, inverse);
  fit.rank = 1 + inverse.rank();
  return fit;
}

}  // namespace

GenerativeFit fit_lda(const LabelledData& data, double shrinkage, bool count_constants) {
  const ClassGaussians classes(data, Scatter::pooled);
  if (classes.covariances.size() == 0) return fit_wide_lda(classes, shrinkage, count_constants);
  GenerativeFit fit = classes.outline(classes.covariances);
  const Vector ridge = shrink(fit.dispersion, classes, shrinkage, count_constants);
  const PooledInverse inverse(classes, fit.dispersion, ridge, 1 - shrinkage);
  set_linear_posterior(fit, classes, inverse);
  fit.rank = 1 + inverse.rank();
  return fit;
}

GenerativeFit fit_qda(const LabelledData& data, double shrinkage, double to_identity,
                      bool count_constants) {
  const ClassGaussians classes(data, Scatter::by_class);
  const Index cols = classes.cols();
  GenerativeFit fit = classes.outline(classes.covariances);
  std::vector<ClassTriangle> triangles;
  bool shared = true;  // every class has the same dependencies, and rows to spare
  for (Index k = 0; k < data.classes; ++k) {
    auto covariance = fit.dispersion.middleCols(k * cols, cols);
    Vector ridge = shrink(covariance, classes, shrinkage, count_constants);
    if (to_identity > 0) {
      const Vector added = to_identity * classes.scale.cwiseAbs2();
      covariance *= 1 - to_identity;
      covariance.diagonal() += added;
      ridge = ((1 - to_identity) * ridge) + added;
    }
    const Indices& explained =
        triangles.emplace_back(classes, k, covariance, ridge, (1 - shrinkage) * (1 - to_identity))
            .explained;
    const Index rank = cols - count_of(explained);
    shared = shared && explained == triangles.front().explained &&
             classes.weights.positive > data.classes * (rank + 1);
  }

  // A dependency that all classes share says nothing, and a floor on one of its columns cancels
  // out. Any other needs the floor on every column, or the order of the columns would matter.
  fit.whitening = Matrix::Zero(cols, cols * data.classes);
  fit.constants = classes.priors.array().log();

  const bool all_shrunk =
      count_constants && shrinkage > 0 && classes.variances.colwise().sum().minCoeff() > 0;
  const Indices varying =
      indices_where(cols, [&](Index j) { return classes.floors[j] > 0 || all_shrunk; });
  for (Index k = 0; k < data.classes; ++k) {
    auto& [r, explained] = triangles[k];
    Vector floors = (fit.dispersion.middleCols(k * cols, cols).diagonal().array() == 0)
                        .select(classes.floors, 0);
    floors(at(explained)) = classes.floors(at(explained));
    if (!shared && !explained.empty()) floors = classes.floors;
    if (!floors.isZero(0)) append_rows(r, Matrix(floors.cwiseSqrt().asDiagonal()));
    const Factor factor{varying, r(at(varying), at(varying))};
    fit.whitening.middleCols(k * cols, cols)(at(varying), at(varying)) = factor.inverse();
    fit.constants[k] -= factor.r.diagonal().array().abs().log().sum();
  }
  return fit;
}

GenerativeFit fit_gaussian_nb(const LabelledData& data, bool shared_variance, double smoothing) {
  const ClassGaussians classes(data, Scatter::diagonal);
  GenerativeFit fit =
      classes.outline(shared_variance ? Matrix(classes.pooled_variances) : classes.variances);
  if (smoothing > 0) {
    const Vector shares = classes.totals / classes.totals.sum();
    Matrix gaps = classes.differences(0);
    gaps.colwise() -= Vector(gaps * shares);
    const Vector deviations =
        (classes.pooled_variances + (Matrix(gaps.cwiseAbs2()) * shares)).cwiseSqrt();
    const double largest = deviations.cwiseQuotient(classes.scale).maxCoeff();
    fit.dispersion.colwise() += smoothing * (largest * classes.scale).cwiseAbs2();
  }
  const Eigen::ArrayXXd floored =
      (fit.dispersion.array() > 0)
          .select(fit.dispersion, classes.floors.replicate(1, fit.dispersion.cols()));
  const Eigen::ArrayXXd precisions = (floored > 0).select(floored.inverse(), 0);
  if (shared_variance) {
    const Vector gains = precisions.col(0) * classes.scale.array();
    set_linear_posterior(fit, classes, [&](const Matrix& differences) {
      return Matrix(gains.asDiagonal() * Matrix(classes.scale.asDiagonal() * differences));
    });
    fit.rank = 1 + (precisions > 0).count();
  } else {
    fit.whitening = precisions.sqrt();
    fit.constants = classes.priors.array().log() +
                    ((precisions > 0).select(precisions.log(), 0).colwise().sum().transpose() / 2);
  }
  return fit;
}

GenerativeFit fit_bernoulli_nb(const LabelledData& data, double alpha, bool count_constants) {
  const ClassTotals classes(data, Scatter::indicators);
  const Index cols = classes.scale.size();
  const ClassSums& counts = classes.sums;

  // Without smoothing this is the limit as alpha falls to 0: a count of 0 stands for e^−10000, so
  // an impossible class gets probability 0, and a row that no class allows still gets an answer.
  constexpr double kLogOfNothing = -1e4;
  const double smoothing = std::min(alpha * unit_scale(classes.weights.most), 1e300);
  Matrix means = allocate_matrix(cols, data.classes);
  Matrix params = allocate_matrix(1 + cols, data.classes - 1);
  // The sums are each class's score where every column is off, and then the columns that count.
  const Vector sums =
      reduce(Partition(cols, 64, static_cast<double>(400 * data.classes)), [&](RowRange task) {
        Vector own = Vector::Zero(data.classes + 1);
        for (Index j = task.first; j < task.end(); ++j) {
          // A constant column says nothing, though smoothing would have it favour the larger
          // classes.
          const bool varies =
              count_constants || (counts.sums.row(j).sum() > 0 && counts.squares.row(j).sum() > 0);
          own[data.classes] += varies ? 1 : 0;
          double first_slope = 0;
          for (Index k = 0; k < data.classes; ++k) {
            const double on = counts.sums(j, k) + smoothing;
            const double off = counts.squares(j, k) + smoothing;
            const auto log_share = [&](double part) {
              const double share = part / (on + off);
              return share > 1e-300 ? std::log(share)
                                    : std::max(std::log(part), kLogOfNothing) - std::log(on + off);
            };
            means(j, k) = on / (on + off);
            const double log_off = varies ? log_share(off) : 0;
            const double slope = varies ? log_share(on) - log_off : 0;
            own[k] += log_off;
            if (k == 0) first_slope = slope;
            if (k > 0) params(1 + j, k - 1) = slope - first_slope;
          }
        }
        return own;
      });
  const Vector intercepts = classes.priors.array().log().matrix() + sums.head(data.classes);
  params.row(0) = intercepts.tail(data.classes - 1).array() - intercepts[0];
  return {.priors = classes.priors,
          .means = std::move(means),
          .n_obs = classes.weights.positive,
          .params = std::move(params),
          .rank = 1 + static_cast<Index>(sums[data.classes])};
}

}  // namespace lmfast
