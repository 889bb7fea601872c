#include "lmfast/linalg/rank.hpp"

#include <Eigen/QR>

#include "lmfast/linalg/qr.hpp"

namespace lmfast {
namespace {

// Fills in the null vectors, from each dropped column as a combination of the kept ones.
void set_null_vectors(Dependence& dependence, Index size, const Matrix& combinations) {
  dependence.null = Matrix::Zero(size, count_of(dependence.dropped));
  dependence.null(at(dependence.factor.kept), kAll) = -combinations;
  for (Index k = 0; k < dependence.null.cols(); ++k) dependence.null(dependence.dropped[k], k) = 1;
}

// Column k of R⁻¹ is the combination v of the first k + 1 columns with ‖R·v‖ = 1.
// In units of the budgets, it is null if ‖v‖ ≥ 1.
Index count_independent(const Matrix& r) {
  Index candidates = 0;
  while (candidates < r.rows() && std::abs(r(candidates, candidates)) > 1) ++candidates;
  const Matrix inverse =
      Factor{first_indices(candidates), r.topLeftCorner(candidates, candidates)}.inverse();
  Index rank = 0;
  while (rank < candidates && inverse.col(rank).norm() < 1) ++rank;
  return rank;
}

}  // namespace

Dependence suspected_dependence(Factor factor, const ConstMatrixRef& gram) {
  Indices dropped = factor.dropped(gram.cols());
  Dependence dependence{std::move(factor), std::move(dropped), {}};
  if (dependence.dropped.empty()) return dependence;
  const Matrix combinations = dependence.factor.solve_many(gram(kAll, at(dependence.dropped)));
  set_null_vectors(dependence, gram.cols(), combinations(at(dependence.factor.kept), kAll));
  return dependence;
}

Dependence reveal_rank(const Matrix& triangle, const Vector& budgets, Index fixed) {
  const Index size = triangle.cols();
  const Index free = size - fixed;
  const Vector units = (budgets.tail(free).array() > 0).select(budgets.tail(free), 1.0);
  const PivotedQr qr(triangle.bottomRightCorner(free, free) * units.cwiseInverse().asDiagonal());
  const Matrix scaled = qr.r();
  const Index rank = fixed + count_independent(scaled);

  // The factor of all the columns in pivot order, back in their own units.
  const Indices& pivots = qr.pivots();
  Indices order = first_indices(fixed);
  for (const Index pivot : pivots) order.push_back(fixed + pivot);
  Matrix r = Matrix::Zero(size, size);
  r.topRows(fixed) = triangle.topRows(fixed)(kAll, at(order));
  r.bottomRightCorner(free, free) = scaled * Vector(units(at(pivots))).asDiagonal();

  Dependence dependence{{{order.begin(), order.begin() + rank}, r.topLeftCorner(rank, rank)},
                        {order.begin() + rank, order.end()},
                        {}};
  Matrix combinations = r.topRightCorner(rank, size - rank);
  if (combinations.size() > 0)
    dependence.factor.r.triangularView<Eigen::Upper>().solveInPlace(combinations);
  set_null_vectors(dependence, size, combinations);
  dependence.residuals = r.bottomRightCorner(size - rank, size - rank).colwise().norm();
  return dependence;
}

Matrix clean_null_vectors(Dependence& dependence, const Vector& norms, const Vector& budgets) {
  Matrix errors = Matrix::Zero(dependence.null.rows(), dependence.null.cols());
  if (errors.size() == 0) return errors;
  const Factor& factor = dependence.factor;
  const Vector sensitivity = factor.inverse().rowwise().norm();
  for (Index k = 0; k < errors.cols(); ++k) {
    auto null = dependence.null.col(k);
    // The budget is the most that rounding can leave. An exact dependency leaves far less.
    double noise = budgets.cwiseProduct(null).norm();
    if (dependence.residuals.size() > 0) {
      noise = std::min(
          noise, (8 * dependence.residuals[k]) + (30 * kEpsilon * norms.cwiseProduct(null).norm()));
    }
    const Vector entries = null(at(factor.kept));
    const Indices support = indices_where(
        entries.size(), [&](Index i) { return std::abs(entries[i]) > noise * sensitivity[i]; });
    Vector cleaned = Vector::Zero(entries.size());
    cleaned(at(support)) = entries(at(support));

    // Among ill-conditioned columns a stray entry cancels an error in a real one: refit those.
    const auto moved = [&] { return Vector(factor.r * (entries - cleaned)); };
    if (!support.empty() && moved().norm() > 0.01 * noise) {
      cleaned(at(support)) +=
          Vector(Matrix(factor.r(kAll, at(support))).householderQr().solve(moved()));
    }
    if (moved().norm() <= noise) null(at(factor.kept)) = cleaned;
    for (const Index i : support) errors(factor.kept[i], k) = noise * sensitivity[i];
  }
  return errors;
}

}  // namespace lmfast
