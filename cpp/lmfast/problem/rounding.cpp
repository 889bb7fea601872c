#include "lmfast/problem/rounding.hpp"

#include "lmfast/data/precision.hpp"
#include "lmfast/linalg/rank.hpp"

namespace lmfast {
namespace {

// Flags the columns that are nearly dependent without the help of any that is rounded more finely
// than `finest`. A constant column shows nothing of its rounding, and nor do too few rows.
Eigen::ArrayX<bool> dependent_among_coarse(const Rounding& by_value, double finest,
                                           const ConstMatrixRef& gram, Index rows,
                                           double total_weight) {
  Eigen::ArrayX<bool> dependent = Eigen::ArrayX<bool>::Zero(by_value.epsilons.size());
  Indices order = indices_where(dependent.size(), [&](Index j) {
    return gram(j, j) > 0 && (by_value.epsilons[j] == 0 || by_value.epsilons[j] >= finest);
  });
  std::ranges::sort(order, {}, [&](Index j) { return std::pair(by_value.epsilons[j] > 0, j); });
  if (order.empty() || rows < count_of(order)) return dependent;
  const Vector budgets = by_value.budgets(by_value.norms(gram), total_weight)(at(order));
  const Matrix part = gram(at(order), at(order));
  const Vector norms = part.diagonal().cwiseSqrt();
  const Dependence found = suspected_dependence(
      cholesky(part, (kMinPivot * part.diagonal()).cwiseMax(budgets.cwiseAbs2())), part);
  for (Index k = 0; k < found.null.cols(); ++k) {
    const Vector terms = found.null.col(k).cwiseAbs().cwiseProduct(norms);
    for (Index i = 0; i < terms.size(); ++i)
      dependent[order[i]] |= terms[i] > 1e-4 * norms[found.dropped[k]];
  }
  const Vector variances = found.factor.inverse().cwiseAbs2().rowwise().sum();
  for (Index k = 0; k < variances.size(); ++k) {
    const Index i = found.factor.kept[k];
    dependent[order[i]] |= square(budgets[i]) * variances[k] > square(kRankMargin);
  }
  return dependent;
}

}  // namespace

Vector Rounding::norms(const ConstMatrixRef& gram) const {
  Vector all = gram.diagonal().head(epsilons.size()).cwiseSqrt();
  all.head(exact_columns).setZero();
  return all;
}

Vector Rounding::budgets(const Vector& norms, double total_weight) const {
  return rounding_budget(epsilons, norms + (std::sqrt(total_weight) * origin.cwiseAbs()), norms);
}

bool Rounding::in_doubt(const ArrayView& x, const Weights& weights, const ConstMatrixRef& gram,
                        double total_weight, double condition) const {
  const auto could_matter = [&](double epsilon) {
    const double limit = kRankMargin / (2 * square(4 * epsilon) * condition);
    for (Index j = exact_columns; j < epsilons.size(); ++j) {
      if (gram(j, j) + (total_weight * square(origin[j])) > limit * gram(j, j)) return true;
    }
    return false;
  };
  if (x.epsilons_are_judged || !could_matter(kHalfEpsilon)) return false;
  return could_matter(kFloatEpsilon) || may_be_float16(Sketch::of(x, weights));
}

bool Rounding::judge(const ArrayView& x, const Weights& weights, const ConstMatrixRef& gram,
                     double total_weight) {
  const Vector before = epsilons;
  epsilons.tail(x.cols) = epsilons_by_value(x, weights);
  confirm(x.epsilons(), gram, weights.positive_rows(), total_weight);
  return epsilons != before;
}

void Rounding::weigh(const RoundingEvidence& evidence, const ConstMatrixRef& gram, Index rows,
                     double total_weight) {
  if (evidence.rows == 0) return;
  auto own = epsilons.tail(evidence.declared.size());
  const Vector declared = own.cwiseMax(evidence.declared);
  own = own.cwiseMax(evidence.epsilons());
  confirm(declared, gram, rows, total_weight);
}

void Rounding::confirm(const Vector& declared, const ConstMatrixRef& gram, Index rows,
                       double total_weight) {
  auto own = epsilons.tail(declared.size()).array();
  for (const double finest : {kHalfEpsilon, 2 * kEpsilon}) {
    const Eigen::ArrayX<bool> widened = own > declared.array() && own >= finest;
    if (!widened.any() || !(own > 0 && own < finest).any()) continue;
    const Eigen::ArrayX<bool> dependent =
        dependent_among_coarse(*this, finest, gram, rows, total_weight);
    own = (widened && !dependent.tail(own.size())).select(declared, own);
  }
  own = own.max(kEpsilon);
}

}  // namespace lmfast
