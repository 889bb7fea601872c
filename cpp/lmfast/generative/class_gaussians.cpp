#include "lmfast/generative/class_gaussians.hpp"

#include <set>

#include "lmfast/generative/within_classes.hpp"
#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {

namespace {

using Hashes = std::vector<double>;

void unite(Hashes& all, const Hashes& more) {
  all.insert(all.end(), more.begin(), more.end());
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
}

// The hashes of the distinct rows. Each chunk stops once it has more than `wanted`.
Hashes hash_rows(const ArrayView& x, const Weights& weights, Index wanted) {
  if (Source* source = x.source()) return source->run<hash_rows, unite>(x, weights, wanted);
  const Standardized given = Standardized::as_given(x);
  std::set<double> found;
  Vector row(x.cols);
  for (Index i = 0; i < x.rows && count_of(found) <= wanted; ++i) {
    given.pack(RowRange{i, 1}, row.data(), 1);
    const std::string_view bytes(reinterpret_cast<char*>(row.data()), x.cols * sizeof(double));
    if (weights[i] > 0) found.insert(static_cast<double>(std::hash<std::string_view>()(bytes)));
  }
  return {found.begin(), found.end()};
}

}  // namespace

ClassTotals::ClassTotals(const LabelledData& data, Scatter wanted)
    : ClassSummary(data.summary != nullptr
                       ? *data.summary
                       : of(data.x, data.y, data.sample_weight, data.classes, wanted, true)) {
  weigh_evidence();
  drop_empty_classes();
  if (totals.size() < data.classes)
    throw InvalidInput("sample_weight leaves a class with no weight");
  priors = data.priors.size() > 0 ? data.priors : totals;
  priors /= priors.sum();
}

ClassGaussians::ClassGaussians(const LabelledData& data, Scatter wanted)
    : ClassTotals(data, wanted), data(data), offsets(shifted_means()) {
  const Index cols = scale.size();
  means = shifts + (scale.cwiseInverse().asDiagonal() * offsets);
  rounding = epsilons.cwiseProduct(scale).asDiagonal() * means.cwiseAbs();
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

  if (is_short() && data.x.given() && (pooled_variances.array() > 0).count() > weights.positive + 1)
    return;
  lengthen();
  if (!data.x.given()) fill_roots();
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

void ClassGaussians::with_residuals(
    Index k, const std::function<void(const Design&, const Weights&)>& use) const {
  if (data.x.given()) {
    const Weights all(data.x.rows, data.sample_weight);
    return with_rows_within(*this, data.x, data.y, all, variances, k, use);
  }
  const Vector varies =
      ((k < 0 ? pooled_variances : Vector(variances.col(k))).array() > 0).cast<double>();
  const Matrix root =
      roots.middleCols(std::max<Index>(k, 0) * cols(), cols()) * varies.asDiagonal();
  use(InputDesign(false, ArrayView::of(root)),
      Weights({1, k < 0 ? totals.sum() : totals[k], weights.positive}, 0));
}

Matrix ClassGaussians::differences(Index from) const {
  const Eigen::ArrayXXd gaps = (scale.asDiagonal() * (shifts.colwise() - shifts.col(from))) +
                               (offsets.colwise() - offsets.col(from));
  const Vector constant = (pooled_variances.array() == 0).cast<double>();
  const Eigen::ArrayXXd noise =
      2 * constant.asDiagonal() * (rounding.colwise() + rounding.col(from));
  return (gaps.abs() > noise).select(gaps, 0);
}

bool ClassGaussians::more_distinct_rows_than(Index count) const {
  if (weights.positive <= count || !data.x.given()) return weights.positive > count;
  const Weights all(data.x.rows, data.sample_weight);
  return count_of(hash_rows(data.x, all, count)) > count;
}

GenerativeFit ClassGaussians::outline(Matrix dispersion) const {
  return {.priors = priors,
          .means = means,
          .n_obs = weights.positive,
          .scale = scale,
          .dispersion = std::move(dispersion)};
}

}  // namespace lmfast
