#include "lmfast/model/building_blocks.hpp"

#include "lmfast/linalg/least_norm.hpp"
#include "lmfast/linalg/rank.hpp"
#include "lmfast/loss/logistic.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

void require_in_range(const Matrix& result, const ArrayView& z) {
  if (result.allFinite()) return;
  require_finite(z, "Z");
  throw InvalidInput("Z is so large that the result overflows float64");
}

// A square root S with SᵀS = A, by Cholesky with diagonal pivoting on an equilibrated A.
// It stops at pivots below `noise`, and refuses an A that leaves more than that behind.
Matrix pivoted_root(Matrix a, double noise) {
  Matrix root = Matrix::Zero(a.rows(), a.cols());
  for (Index k = 0, pivot = 0; k < a.rows() && a.diagonal().maxCoeff(&pivot) > noise; ++k) {
    const Vector row = a.col(pivot) / std::sqrt(a(pivot, pivot));
    a.noalias() -= row * row.transpose();
    root.row(k) = row;
  }
  if (a.cwiseAbs().maxCoeff() > std::sqrt(noise))
    throw InvalidInput("A is not positive semi-definite");
  return root;
}

}  // namespace

Matrix gram_of(const ArrayView& z, const ArrayView& weights) {
  const Standardized given = Standardized::as_given(z);
  const Weights checked(z.rows, weights, "weights");
  Matrix result = gram(DenseDesign(false, given), checked) / checked.scale();
  require_in_range(result, z);
  return result;
}

NormalSolution solve_normal(const Matrix& a, const Matrix& b, double epsilon) {
  require_finite(ArrayView::of(a), "A");
  require_finite(ArrayView::of(b), "b");
  const Vector norms = a.diagonal().cwiseAbs().cwiseSqrt();
  const Vector scales = norms.unaryExpr(&unit_scale);
  const Matrix unit = scales.asDiagonal() * a * scales.asDiagonal();
  if ((unit - unit.transpose()).cwiseAbs().maxCoeff() > std::sqrt(epsilon))
    throw InvalidInput("A is not symmetric");
  const double noise = (epsilon == kEpsilon ? 100 : 8) * epsilon;
  const Factor factor = cholesky(a);
  if (factor.rank() == a.cols() && factor.inverse_norm(norms) * noise < 0.01)
    return {factor.solve_many(b), a.cols(), false};

  const Vector budgets = std::sqrt(noise) * norms.cwiseProduct(scales);
  Dependence dependence = reveal_rank(pivoted_root(unit, noise), budgets, 0);
  // Entries of a null vector of A itself are good to the noise, not to its square root.
  const Vector sensitivity = dependence.factor.inverse().rowwise().norm();
  const double spread = sensitivity.size() > 0 ? sensitivity.maxCoeff() : 1;
  const Matrix errors =
      clean_null_vectors(dependence, budgets * std::min(1.0, std::sqrt(noise) * spread));
  const NullSpace null{scales.asDiagonal() * dependence.null, scales.asDiagonal() * errors};
  Matrix in_range = b;
  null.shorten(in_range, 0);
  Matrix x = scales.asDiagonal() * dependence.factor.solve_many(scales.asDiagonal() * in_range);
  null.shorten(x, 0);
  return {x, dependence.factor.rank(), true};
}

Derivatives logistic_derivatives(const ArrayView& z, const ArrayView& y, const Matrix& beta,
                                 bool with_hessian) {
  require_rows(y, "y", z.rows);
  require_finite(ArrayView::of(beta), "beta");
  const Standardized given = Standardized::as_given(z);
  const LogisticLoss loss(y, Weights(z.rows), {});
  Derivatives result = derivatives(DenseDesign(false, given), loss, beta,
                                   with_hessian ? std::optional(Precision::float64) : std::nullopt);
  require_in_range(result.gradient * (1 + (0 * result.totals.loss)), z);
  require_in_range(result.hessian, z);
  return result;
}

}  // namespace lmfast
