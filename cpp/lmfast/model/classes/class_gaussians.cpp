#include "lmfast/model/classes/class_gaussians.hpp"

#include "lmfast/data/labels.hpp"
#include "lmfast/linalg/cholesky.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

class WithinClasses final : public Design {
 public:
  // `x` is read about `shifts`, and what is left of each mean is in `offsets`.
  WithinClasses(const Standardized& x, const ArrayView& y, const Weights& weights,
                const Matrix& shifts, const Matrix& offsets, const Matrix& variances)
      : Design(y.rows, x.values.cols, y.source()),
        x_(x),
        y_(y),
        weights_(weights),
        shifts_(shifts),
        offsets_(offsets),
        variances_(variances) {}

  void pack(RowRange range, MatrixRef out) const override {
    for (Index i = 0; i < range.count; ++i) {
      const auto k = static_cast<Index>(y_(range.first + i));
      x_.values.pack({range.first + i, 1}, shifts_.col(k).data(), x_.coordinates.scale.data(),
                     &out(i, 0), out.outerStride());
      const auto live = weights_[range.first + i] * variances_.col(k).array() > 0;
      out.row(i) = live.select(out.row(i).transpose() - offsets_.col(k), 0).transpose();
    }
  }

  void describe(Writer& out) const override {
    out.construct<WithinClasses>(x_, y_, weights_, shifts_, offsets_, variances_);
  }

 private:
  const Standardized& x_;
  const ArrayView& y_;
  const Weights& weights_;
  const Matrix& shifts_;
  const Matrix& offsets_;
  const Matrix& variances_;
};

}  // namespace

ClassTotals::ClassTotals(const LabelledData& data, Scatter wanted)
    : ClassSummary(data.summary != nullptr
                       ? *data.summary
                       : of(data.x, data.y, data.sample_weight, data.classes, wanted)) {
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
  if (!data.x.given()) {
    const double total = k < 0 ? totals.sum() : totals[k];
    const Matrix root =
        square_root(covariances.middleCols(std::max<Index>(k, 0) * cols(), cols())) *
        std::sqrt(total);
    const Standardized rows = Standardized::as_given(ArrayView::of(root));
    return use(InputDesign(false, rows), Weights({1, total, weights.positive}, 0));
  }
  const Weights all(data.x.rows, data.sample_weight);
  const Standardized x{data.x, {{}, scale}};
  const WithinClasses design(x, data.y, all, shifts, offsets, variances);
  if (k < 0) return use(design, all);
  const Vector only = Vector::Unit(data.classes, k);
  use(design, *DerivedWeights(all, RowValues::of<weights_by_class>(design.source(), design.rows(),
                                                                   1, data.y, all, only)));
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
          .n_obs = weights.positive,
          .scale = scale,
          .spread = std::move(spread)};
}

}  // namespace lmfast
