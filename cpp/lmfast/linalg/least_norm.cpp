#include "lmfast/linalg/least_norm.hpp"

#include "lmfast/linalg/product.hpp"

namespace lmfast {

Indices NullSpace::involved(Index fixed) const {
  return indices_where(std::max<Index>(vectors.rows() - fixed, 0),
                       [&](Index i) { return !vectors.row(fixed + i).isZero(0); });
}

void NullSpace::shorten(Matrix& solutions, Index fixed) const {
  const Index count = vectors.cols();
  if (count == 0) return;
  const Index free = vectors.rows() - fixed;

  // In mixed units the vectors can be nearly parallel. Gauss–Jordan elimination on the largest
  // entry of each makes them a well-conditioned basis, and takes the solutions along.
  Matrix basis = vectors;
  Matrix noise = errors;
  if (units.size() > 0) {
    for (Matrix* rows : {&basis, &noise, &solutions}) rows->array().colwise() *= units.array();
  }
  // Error bounds swell over many eliminations, so no entry is zeroed that is not tiny in itself.
  const auto relative = (errors.array() > 0 && vectors.array() != 0)
                            .select(errors.array() / vectors.array().abs(), 1);
  const Eigen::ArrayXd best = relative.colwise().minCoeff();
  const double tiny = std::clamp(100 * (best < 1).select(best, 0).maxCoeff(), 1e-13, 1e-4);
  for (Index k = 0; k < count; ++k) {
    Index pivot = 0;
    if (basis.col(k).tail(free).cwiseAbs().maxCoeff(&pivot) == 0) continue;
    pivot += fixed;
    noise.col(k) /= std::abs(basis(pivot, k));
    basis.col(k) /= double{basis(pivot, k)};
    for (Index other = 0; other < count; ++other) {
      const double multiple = basis(pivot, other);
      if (other == k || multiple == 0) continue;
      auto column = basis.col(other).array();
      auto bound = noise.col(other).array();
      const Eigen::ArrayXd step = multiple * basis.col(k);
      bound += std::abs(multiple) * noise.col(k).array();
      // An entry that cancels to within its error is a zero.
      column = ((column - step).abs() <= bound.min(tiny * step.abs())).select(0.0, column - step);
    }
    solutions -= basis.col(k) * solutions.row(pivot).eval();
    poll_for_cancellation();
  }

  const auto counted = basis.bottomRows(free);
  const Matrix projections = product(counted.transpose(), solutions.bottomRows(free));
  solutions -= basis * cholesky(product(counted.transpose(), counted)).solve_many(projections);
  if (units.size() > 0) solutions.array().colwise() /= units.array();
}

}  // namespace lmfast
