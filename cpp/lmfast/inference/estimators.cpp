#include "lmfast/inference/estimators.hpp"

#include "lmfast/family/gaussian.hpp"
#include "lmfast/inference/robust.hpp"
#include "lmfast/pass/derivatives.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

// Up to this condition number, a Gram matrix is as good as one of whitened columns: 12 digits.
constexpr double kWellConditioned = 1e4;

// Fills in a Covariance but for its sigmas and meats. `root` is for the working weights.
Covariance outline(const Regressors& x, const RankRevealingFactor& space, Matrix root) {
  if (x.weights().scale() != 1) root *= std::sqrt(x.weights().scale());
  Covariance covariance{0, x.intercept(), x.columns().coordinates, std::move(root)};
  if (space.full_rank()) return covariance;
  // A row may miss a dependency by the error of the null vector, and by its own rounding.
  const Rounding& rounding = x.rounding();
  const Matrix sizes = space.null.cwiseAbs();
  const Matrix rounded = (16 * rounding.epsilons.cwiseMax(kEpsilon)).asDiagonal() * sizes;
  covariance.null = space.null;
  covariance.slack = space.null_errors + rounded;
  if (x.intercept()) {
    covariance.slack.row(0) +=
        (rounding.origin.cwiseAbs().transpose() * rounded) + (1e-12 * sizes.colwise().sum());
  }
  return covariance;
}

// Refits the intercept so that the residuals sum to zero. The reported one is too coarse for that.
Matrix working_params(const LinearSolution& solution, Index target) {
  Matrix params = solution.coef.col(target);
  if (!solution.x.intercept()) return params;
  const auto sums = solution.moments.row(0);
  const Index size = params.size();
  params(0, 0) = 0;
  params(0, 0) = (sums[size + target] - sums.head(size).dot(params.col(0))) / sums[0];
  return params;
}

// Reuses the factor of the normal equations, or measures it again if it has lost too many digits.
std::optional<Information> linear_information(const LinearSolution& solution, const Design& design,
                                              bool robust) {
  const auto& [x, y, moments, space, coef, sse] = solution;
  const bool in_order = space.full_rank() && !space.from_qr;
  Matrix root = in_order ? space.factor.inverse() : space.factor.whitening(x.size());
  if (space.condition <= kWellConditioned) return Information{{}, std::move(root)};
  const bool cheap = design.rows() * design.cols() <= kFewValues;
  if (!space.precise() && (cheap || space.condition > kCovarianceLimit)) {
    return measure_information(design, SquaredError(y, 0, x.weights()), {x.ridge()},
                               working_params(solution, 0), std::move(root));
  }
  if (!robust) return Information{{}, std::move(root)};
  return Information{root, Matrix::Identity(root.cols(), root.cols())};
}

std::optional<Covariance> likelihood_covariance(const Reparameterization& basis,
                                                const Family& family, const Matrix& params,
                                                const CovarianceOptions& options,
                                                double dispersion) {
  std::optional<RobustErrors> robust;
  if (options.robust()) robust.emplace(options, family.weights(), basis.rank() * family.width());
  const std::optional<Information> information = measure_information(
      basis.design(), family, basis.ridge(), params, {}, robust ? robust->fused() : nullptr);
  if (!information) return std::nullopt;

  const Matrix inner = information->unwhitened_root(family.width());
  const Index size = basis.regressors().size();
  Matrix root(family.width() * size, inner.cols());
  for (Index k = 0; k < family.width(); ++k) {
    root.middleRows(k * size, size) =
        basis.to_standardized(inner.middleRows(k * params.rows(), params.rows()));
    for (const Index j : basis.space().dropped) root.row((k * size) + j).setZero();
  }
  Covariance covariance = outline(basis.regressors(), basis.space(), std::move(root));
  covariance.sigmas = Vector::Constant(1, std::sqrt(dispersion));
  if (robust) {
    // This brings the meat near the identity, and cancels from the errors.
    const bool estimated = !options.dispersion && dispersion > 0;
    const double row_weight =
        estimated ? dispersion * family.weights().scale() : family.weights().mean();
    const MeatRoots roots = robust->meat_roots(basis.design(), family, params, *information);
    covariance.clusters = roots.clusters;
    covariance.meats = roots.added / std::sqrt(row_weight);
    covariance.overlaps = roots.overlap / std::sqrt(row_weight);
    covariance.resolution = 1e-6;  // the estimate is good to about 1e-8
    covariance.sigmas[0] = std::sqrt(row_weight) / std::sqrt(family.weights().scale());
    const Matrix lone = robust->lone(basis.design(), roots.singular);
    if (lone.size() > 0) covariance.lone = basis.to_standardized(lone);
  }
  return covariance;
}

}  // namespace

std::optional<Covariance> linear_covariance(const LinearSolution& solution,
                                            const CovarianceOptions& options,
                                            std::vector<std::optional<double>>& robust_f) {
  const auto& [x, y, moments, space, coef, sse] = solution;
  const InputDesign design(x.intercept(), x.columns());
  const Index rank = space.factor.rank();
  std::optional<RobustErrors> robust;
  if (options.robust()) robust.emplace(options, x.weights(), rank);
  std::optional<Information> information = linear_information(solution, design, options.robust());
  if (!information) return std::nullopt;

  const bool spare = !robust && information->whitening.size() == 0;
  Covariance covariance =
      outline(x, space, spare ? std::move(information->root) : information->unwhitened_root());
  const auto freedom = static_cast<double>(
      x.weights().positive_rows() - (x.penalized() ? x.first_slope() : rank) - options.absorbed);
  covariance.sigmas.resize(sse.size());
  if (robust) {
    covariance.meats.resize(rank, sse.size() * rank);
    if (options.cluster.cols == 2) covariance.overlaps.setZero(rank, sse.size() * rank);
    robust_f.resize(sse.size());
  }
  Indices singular;
  for (Index t = 0; t < sse.size(); ++t) {
    const double variance = (sse[t] + x.ridge().dot(coef.col(t).cwiseAbs2())) / freedom;
    covariance.sigmas[t] =
        std::sqrt(variance) / std::sqrt(x.weights().scale()) / y.coordinates.scale[t];
    if (!robust) continue;
    MeatRoots roots = robust->meat_roots(design, SquaredError(y, t, x.weights()),
                                         working_params(solution, t), *information);
    covariance.clusters = roots.clusters;
    auto meat = covariance.meats.middleCols(t * rank, rank);
    meat.setIdentity();
    if (variance == 0) continue;
    if (t == 0) singular = roots.singular;
    meat = roots.added / std::sqrt(variance);
    roots.overlap /= std::sqrt(variance);
    if (roots.overlap.size() > 0) covariance.overlaps.middleCols(t * rank, rank) = roots.overlap;
    // The whitened coefficients after the first are all zero just when the slopes are.
    const Index slopes = rank - x.first_slope();
    const Vector white = covariance.root.transpose() *
                         Vector(moments.col(x.size() + t).head(x.size())) /
                         std::sqrt(x.weights().scale());
    if (slopes > 0) {
      const Matrix overlap = roots.overlap.bottomRows(std::min(slopes, roots.overlap.rows()));
      robust_f[t] = meat_distance(meat.bottomRows(slopes).transpose(), overlap.transpose(),
                                  white.tail(slopes), covariance.resolution) /
                    variance / static_cast<double>(slopes);
    }
  }
  if (robust && !singular.empty()) {
    const Matrix& whitening = information->whitening;
    covariance.lone = whitening.size() == 0
                          ? robust->lone(design, singular)
                          : robust->lone(TransformedDesign(design, whitening), singular);
    if (whitening.size() > 0 && covariance.lone.size() > 0)
      covariance.lone = product(whitening, covariance.lone);
    if (covariance.lone.size() > 0) std::ranges::fill(robust_f, kNaN);
  }
  return covariance;
}

std::pair<std::optional<Covariance>, double> likelihood_errors(const Reparameterization& basis,
                                                               const Family& family,
                                                               const Matrix& params,
                                                               const CovarianceOptions& options) {
  const Index freedom = family.weights().positive_rows() - basis.rank() - options.absorbed;
  double pearson = kNaN;
  if (!options.dispersion && freedom > 0 && (options.wanted() || !basis.regressors().penalized())) {
    pearson = pearson_statistic(basis.design(), family, params) / family.weights().scale() /
              static_cast<double>(freedom);
  }
  const double dispersion = options.dispersion.value_or(pearson);
  if (!options.wanted() || std::isnan(dispersion)) return {std::nullopt, pearson};
  return {likelihood_covariance(basis, family, params, options, dispersion), pearson};
}

}  // namespace lmfast
