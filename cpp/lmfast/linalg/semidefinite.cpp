#include "lmfast/linalg/semidefinite.hpp"

#include "lmfast/base/thread_pool.hpp"
#include "lmfast/linalg/product.hpp"

namespace lmfast {
namespace {

// A square root S with SᵀS = A, by Cholesky with diagonal pivoting. It stops when every pivot is
// below `noise` of its diagonal entry, and refuses an A that leaves much more than that behind.
Matrix pivoted_root(const Matrix& a, double noise) {
  const Vector sizes = a.diagonal().cwiseAbs().cwiseMax(1e-300);
  Vector pivots = a.diagonal();
  Matrix lower = Matrix::Zero(a.rows(), a.cols());
  for (Index k = 0, j = 0; k < a.rows() && pivots.cwiseQuotient(sizes).maxCoeff(&j) > noise; ++k) {
    lower.col(k) =
        (a.col(j) - (lower.leftCols(k) * lower.row(j).head(k).transpose())) / std::sqrt(pivots[j]);
    pivots -= lower.col(k).cwiseAbs2();
    pivots[j] = 0;
    poll_for_cancellation();
  }
  const Vector norms = sizes.cwiseSqrt();
  Matrix root = lower.transpose();
  const Matrix left = a - product(lower, root);
  if ((left.array().abs() > std::sqrt(noise) * (norms * norms.transpose()).array()).any()) {
    throw InvalidInput("A is not positive semi-definite");
  }
  return root;
}

}  // namespace

Semidefinite::Semidefinite(const Matrix& scaled, Vector scales, double noise)
    : scales_(std::move(scales)), factor_(cholesky(scaled)) {
  const Vector resolution = std::sqrt(noise) * scaled.diagonal().cwiseAbs().cwiseSqrt();
  const Indices skipped = factor_.dropped(scaled.cols());
  const bool only_zeros_skipped = Matrix(scaled(kAll, at(skipped))).isZero(0);
  const bool trusted = only_zeros_skipped && factor_.inverse_norm(resolution) < 0.01;
  orthogonal_ = !trusted || !skipped.empty();
  if (!orthogonal_) return;

  Dependence dependence = trusted ? suspected_dependence(factor_, scaled)
                                  : reveal_rank(pivoted_root(scaled, noise), resolution, 0);
  // Entries of a null vector of A itself are good to the noise, not just to its square root.
  const double condition = dependence.factor.inverse_norm(resolution);
  dependence.residuals.resize(0);
  const Matrix errors =
      clean_null_vectors(dependence, {}, std::min(1.0, std::sqrt(condition)) * resolution);
  null_ = {scales_.asDiagonal() * dependence.null, scales_.asDiagonal() * errors};
  factor_ = std::move(dependence.factor);
}

}  // namespace lmfast
