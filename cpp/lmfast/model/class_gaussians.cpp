#include "lmfast/model/class_gaussians.hpp"

#include "lmfast/data/labels.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

// One row of each class. A column that is constant within a class is exactly zero about it.
Matrix first_row_of_each_class(const LabelledData& data, const Weights& weights) {
  Indices rows(data.classes, -1);
  for (Index i = 0, found = 0; found < data.classes; ++i) {
    Index& row = rows[static_cast<Index>(data.y(i))];
    if (row >= 0 || weights[i] == 0) continue;
    row = i;
    ++found;
  }
  return data.x.gather(rows).transpose();
}

bool in_range(const ClassSums& sums) {
  const auto squares = sums.squares.array();
  return (squares < 1e100 && (squares > 1e-100 || (squares == 0 && sums.sums.array() == 0))).all();
}

}  // namespace

ClassTotals::ClassTotals(const LabelledData& data) : weights(data.x.rows, data.sample_weight) {
  if (data.x.cols == 0) throw InvalidInput("X has no columns");
  require_rows(data.y, "y", data.x.rows);
  weights.require_positive();
  totals = class_totals(data.y, weights, data.classes);
  if (!(totals.minCoeff() > 0)) throw InvalidInput("sample_weight leaves a class with no weight");
  priors = data.priors.size() > 0 ? data.priors : totals;
  priors /= priors.sum();
}

ClassGaussians::ClassGaussians(const LabelledData& data, Scatter scatter)
    : ClassTotals(data),
      Design(data.x.rows, data.x.cols),
      data(data),
      scale(Standardizer::guess(data.x, weights, true).scale),
      shifts(first_row_of_each_class(data, weights)) {
  const Index cols = data.x.cols;
  const auto take = [&] { return class_sums(data.x, data.y, weights, shifts, scale, scatter); };
  ClassSums sums = take();
  if (!in_range(sums)) {
    if (!sums.squares.allFinite()) require_finite(data.x, "X");
    scale = Standardizer::measure(data.x, weights, true).scale;
    sums = take();
    if (!sums.squares.allFinite())
      throw InvalidInput("the values in a column of X span more than float64 can hold");
  }
  // A shift from an outlying row would cancel in the variance: go again, from the mean.
  offsets = sums.sums * totals.cwiseInverse().asDiagonal();
  if ((offsets.cwiseProduct(sums.sums).array() > 0.999 * sums.squares.array()).any()) {
    shifts += scale.cwiseInverse().asDiagonal() * offsets;
    sums = take();
    offsets = sums.sums * totals.cwiseInverse().asDiagonal();
  }

  means = shifts + (scale.cwiseInverse().asDiagonal() * offsets);
  rounding = data.x.epsilons().cwiseProduct(scale).asDiagonal() * means.cwiseAbs();
  variances = (sums.squares * totals.cwiseInverse().asDiagonal()) - offsets.cwiseAbs2();
  variances = (variances.array() > rounding.array().square()).select(variances, 0);
  pooled_variances = variances * (totals / totals.sum());

  // Where no class varies, the floor is set by the closest two that differ.
  Eigen::ArrayXd closest = Eigen::ArrayXd::Constant(cols, kInfinity);
  for (Index k = 0; k < data.classes && pooled_variances.minCoeff() == 0; ++k) {
    const Eigen::ArrayXXd gaps = differences(k).cwiseAbs2();
    closest = closest.min((gaps > 0).select(gaps, kInfinity).rowwise().minCoeff());
  }
  floors = kVarianceFloor * (pooled_variances.array() > 0)
                                .select(pooled_variances, closest.isFinite().select(closest, 0));

  covariances = std::move(sums.grams);
  const auto finish = [&](MatrixRef gram, const Matrix& centring, double total,
                          const Vector& diagonal) {
    const Vector varies = (diagonal.array() > 0).cast<double>();
    gram = varies.asDiagonal() * (gram - centring) * varies.asDiagonal() / total;
    symmetrize(gram);
  };
  if (scatter == Scatter::pooled)
    finish(covariances, offsets * sums.sums.transpose(), totals.sum(), pooled_variances);
  for (Index k = 0; scatter == Scatter::by_class && k < data.classes; ++k) {
    finish(covariances.middleCols(k * cols, cols), offsets.col(k) * sums.sums.col(k).transpose(),
           totals[k], variances.col(k));
  }
}

void ClassGaussians::pack(RowRange range, MatrixRef out) const {
  for (Index i = 0; i < range.count; ++i) {
    const auto k = static_cast<Index>(data.y(range.first + i));
    data.x.pack({range.first + i, 1}, shifts.col(k).data(), scale.data(), &out(i, 0),
                out.outerStride());
    const auto live = weights[range.first + i] * variances.col(k).array() > 0;
    out.row(i) = live.select(out.row(i).transpose() - offsets.col(k), 0).transpose();
  }
}

Matrix ClassGaussians::differences(Index from) const {
  const Eigen::ArrayXXd gaps = (scale.asDiagonal() * (shifts.colwise() - shifts.col(from))) +
                               (offsets.colwise() - offsets.col(from));
  const Vector constant = (pooled_variances.array() == 0).cast<double>();
  const Eigen::ArrayXXd noise =
      2 * constant.asDiagonal() * (rounding.colwise() + rounding.col(from));
  return (gaps.abs() > noise).select(gaps, 0);
}

GenerativeFit ClassGaussians::describe(Matrix spread) const {
  return {.priors = priors,
          .means = means,
          .n_obs = weights.positive_rows(),
          .scale = scale,
          .spread = std::move(spread)};
}

}  // namespace lmfast
