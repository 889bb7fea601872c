#include "lmfast/model/building_blocks.hpp"

#include <Eigen/QR>

#include "lmfast/family/binomial.hpp"
#include "lmfast/family/softmax.hpp"
#include "lmfast/linalg/least_norm.hpp"
#include "lmfast/pass/gram.hpp"

namespace lmfast {
namespace {

void require_in_range(const Matrix& result, const ArrayView& z) {
  if (result.allFinite()) return;
  require_finite(z, "Z");
  throw InvalidInput("the result overflows float64");
}

}  // namespace

Matrix gram_of(const ArrayView& z, const ArrayView& weights) {
  const Weights checked(z.rows, weights, "weights");
  Matrix result = gram(InputDesign(false, z), checked) / checked.scale();
  require_in_range(result, z);
  return result;
}

NormalSolution solve_normal(const Matrix& a, const Matrix& b, double epsilon) {
  if (!std::isfinite((0 * a).sum())) require_finite(ArrayView::of(a), "A");
  if (!b.allFinite()) require_finite(ArrayView::of(b), "b");
  const Index size = a.cols();
  const Vector norms = a.diagonal().cwiseAbs().cwiseSqrt();
  const Vector scales = norms.unaryExpr(&unit_scale);
  const auto equilibrated = scales.asDiagonal() * a * scales.asDiagonal();
  Matrix upper = equilibrated;
  double asymmetry = 0;
  for_each_block({0, size}, 8, [&](RowRange strip) {
    for (Index j = strip.first; j < size; ++j) {
      for (Index i = strip.first; i < strip.end(); ++i)
        asymmetry = std::max(asymmetry, std::abs(upper(i, j) - upper(j, i)));
    }
  });
  if (asymmetry > std::sqrt(epsilon)) throw InvalidInput("A is not symmetric");

  // Rounding in A itself hides any direction that it shrinks by more than this.
  const double noise = (epsilon == kEpsilon ? 100 : 8) * epsilon;
  const double largest = upper.cwiseAbs().colwise().sum().maxCoeff();
  const Factor factor = cholesky(std::move(upper), Vector::Zero(size));
  if (factor.rank() == size && 100 * noise * largest * factor.inverse_norm(Vector::Ones(size)) < 1)
    return {scales.asDiagonal() * factor.solve_many(scales.asDiagonal() * b), size, false};
  const Matrix unit = equilibrated;
  if (cholesky(unit + (std::sqrt(noise) * Matrix::Identity(size, size)), Vector::Zero(size))
          .rank() < size)
    throw InvalidInput("A is not positive semi-definite");
  Eigen::CompleteOrthogonalDecomposition<Matrix> cod;
  cod.setThreshold(noise).compute(unit);

  // Its solution is shortest in scaled units, so the null vectors take it on to the given ones.
  // Entries that are only rounding must be zeros, or they would outweigh real ones in other units.
  const Index rank = cod.rank();
  const double error =
      rank > 0 ? noise * cod.maxPivot() / std::abs(cod.matrixT()(rank - 1, rank - 1)) : 0;
  Eigen::ArrayXXd vectors =
      cod.colsPermutation() * cod.matrixZ().bottomRows(size - rank).transpose();
  vectors = (vectors.abs() > std::min(error, std::sqrt(noise))).select(vectors, 0);
  const NullSpace null{vectors.colwise() * scales.array(),
                       (error * vectors.sign().abs()).colwise() * scales.array()};
  Matrix x = b;
  null.shorten(x, 0);
  x = scales.asDiagonal() * cod.solve(scales.asDiagonal() * x).eval();
  null.shorten(x, 0);
  return {std::move(x), rank, true};
}

Derivatives derivatives_of(const ArrayView& z, const ArrayView& y, const Matrix& params,
                           bool with_hessian) {
  require_rows(y, "y", z.rows);
  const auto of = [&](const Family& loss) {
    return derivatives(InputDesign(false, z), loss, params,
                       with_hessian ? Curvature::full : Curvature::none);
  };
  const Weights ones(z.rows);
  Derivatives result =
      params.cols() == 1 ? of(Binomial({y, ones})) : of(Softmax({y, ones, {}, params.cols() + 1}));
  require_in_range(Matrix::Constant(1, 1, result.totals.loss), z);
  require_in_range(result.gradient, z);
  require_in_range(result.hessian, z);
  return result;
}

}  // namespace lmfast
