#include "lmfast/model/columns/rounding.hpp"

#include "lmfast/data/precision.hpp"
#include "lmfast/linalg/rank.hpp"

namespace lmfast {
namespace {

// Whether the float32 columns come near a dependency without the help of any float64 column.
bool dependent_without_float64(const Rounding& by_value, const Matrix& gram, double total_weight) {
  Indices order;
  for (const double epsilon : {0.0, kFloatEpsilon}) {
    for (Index j = 0; j < by_value.epsilons.size(); ++j) {
      if (by_value.epsilons[j] == epsilon) order.push_back(j);
    }
  }
  const Vector budgets = by_value.budgets(by_value.norms(gram), total_weight)(at(order));
  const Matrix part = gram(at(order), at(order));
  const Factor factor =
      cholesky(part, (kLeastPivot * part.diagonal()).cwiseMax(budgets.cwiseAbs2()));
  const auto rounded = [&](Index k) { return by_value.epsilons[order[k]] > 0; };
  return std::ranges::any_of(factor.dropped(part.cols()), rounded) ||
         factor.inverse_norm(budgets) > kRankMargin;
}

}  // namespace

Vector Rounding::norms(const Matrix& gram) const {
  Vector all = gram.diagonal().head(epsilons.size()).cwiseSqrt();
  all.head(exact_columns).setZero();
  return all;
}

Vector Rounding::budgets(const Vector& norms, double total_weight) const {
  return rounding_budget(epsilons, norms + (std::sqrt(total_weight) * origin.cwiseAbs()), norms);
}

bool Rounding::could_matter(const Matrix& gram, double total_weight, double condition) const {
  const double limit = kRankMargin / (2 * square(4 * kFloatEpsilon) * condition);
  for (Index j = exact_columns; j < epsilons.size(); ++j) {
    if (gram(j, j) + (total_weight * square(origin[j])) > limit * gram(j, j)) return true;
  }
  return false;
}

bool Rounding::judge(const ArrayView& x, const Weights& weights, const Matrix& gram,
                     double total_weight) {
  const Vector before = epsilons;
  auto own = epsilons.tail(x.cols).array();
  own = epsilons_by_value(x, weights);

  // A float64 column that nearly depends on widened ones, as a square does on a latitude, was
  // computed from them as they are. Their rounding is in it too, and so explains nothing.
  const Eigen::ArrayX<bool> widened = own > x.epsilons().array();
  if (widened.any() && (own == kEpsilon).any() &&
      !dependent_without_float64(*this, gram, total_weight))
    own = widened.select(kEpsilon, own);
  own = own.max(kEpsilon);
  return epsilons != before;
}

}  // namespace lmfast
