#include "lmfast/method/rough_gram.hpp"

#include "lmfast/pass/gram.hpp"
#include "lmfast/problem/plan.hpp"

namespace lmfast {
namespace {

// Single precision cannot make a singular matrix look better conditioned than this.
constexpr double kFloat32Singular = 1e6;

// Whether a few of the rows already show that single precision will not do.
bool sample_is_singular(const Regressors& x) {
  const InputDesign design = x.design();
  const SampledDesign sample(design, 2 * x.size());
  if (kMinRowsPerScreenedRow * sample.rows() > design.rows()) return false;
  Matrix moments = gram(sample, Weights(sample.rows()), Precision::float32);
  moments.diagonal() += x.ridge() * (static_cast<double>(sample.rows()) / x.weights().total());
  const Factor factor = cholesky(moments);
  return factor.rank() < x.size() ||
         factor.inverse_norm(moments.diagonal().cwiseSqrt()) > kFloat32Singular;
}

}  // namespace

std::optional<RoughGram> rough_gram(Regressors& x, const Standardized& y) {
  if (sample_is_singular(x)) return std::nullopt;
  const Weights& weights = x.weights();
  Matrix moments = gram(InputDesign(x.intercept(), x.columns(), &y), weights, Precision::float32);
  moments.diagonal().head(x.size()) += x.ridge();
  if (!well_standardized(moments, x.intercept()) || moments.diagonal().minCoeff() < 1e-20)
    return std::nullopt;
  const auto of_x = moments.topLeftCorner(x.size(), x.size());
  std::optional<RankRevealingFactor> space = factor_gram(of_x, x.rounding(), weights.total());
  if (!space || !space->full_rank() || space->condition > kFloat32Singular / 10 ||
      x.reconsider_rounding(of_x, weights.total(), space->condition))
    return std::nullopt;
  return RoughGram{std::move(moments), std::move(*space)};
}

}  // namespace lmfast
