#include "lmfast/model/building_blocks.hpp"

#include <Eigen/QR>

#include "lmfast/data/derived_designs.hpp"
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

constexpr Index kStrip = 8;

// The largest |aᵢⱼ − aⱼᵢ|. Going by strips keeps the rows that are read in cache.
double asymmetry(const Matrix& a, const Partition& strips) {
  const auto within = [&](RowRange part) {
    Eigen::Array<double, kStrip, 1> largest = Eigen::Array<double, kStrip, 1>::Zero();
    for_each_block(part, kStrip, [&](RowRange strip) {
      for (Index j = strip.first; j < a.cols(); ++j) {
        for (Index k = 0, i = strip.first; k < strip.count; ++k, ++i)
          largest[k] = std::max(largest[k], std::abs(a(i, j) - a(j, i)));
      }
    });
    return largest.maxCoeff();
  };
  return reduce(strips, within, [](double& all, double next) { all = std::max(all, next); });
}

}  // namespace

Matrix gram_of(const ArrayView& z, const ArrayView& weights) {
  const Weights checked(z.rows, weights, "weights");
  Matrix result = gram(InputDesign(false, z), checked) / checked.scale();
  require_in_range(result, z);
  return result;
}

NormalSolution solve_normal(const ArrayView& a, const Matrix& b) {
  const Index size = a.cols;
  const double epsilon = a.epsilons().maxCoeff();
  const Vector scales =
      Vector::NullaryExpr(size, [&](Index j) { return unit_scale(std::sqrt(std::abs(a(j, j)))); });
  // A is symmetric, so it is read in whichever order it is stored.
  const Standardized scaled{a.row_stride > a.col_stride ? a.transposed() : a,
                            {Vector::Zero(size), scales}};
  Matrix upper = allocate_matrix(size, size);
  const Partition strips(size, kStrip, static_cast<double>(20 * size));
  Vector sums(size);
  for_each_task(strips, [&](RowRange part) {
    for (Index j = part.first; j < part.end(); ++j) {
      scaled.values.column(j).read({0, size}, &upper(0, j), scales[j]);
      sums[j] = (upper.col(j).array() *= scales.array()).abs().sum();
    }
  });
  if (!sums.allFinite()) require_finite(a, "A");
  if (!b.allFinite()) require_finite(ArrayView::of(b), "b");
  if (asymmetry(upper, strips) > std::sqrt(epsilon)) throw InvalidInput("A is not symmetric");

  // Rounding in A itself hides any direction that it shrinks by more than this.
  const double noise = (epsilon == kEpsilon ? 100 : 8) * epsilon;
  const double largest = sums.maxCoeff();
  const Factor factor = cholesky(std::move(upper), Vector::Zero(size));
  if (factor.rank() == size && 100 * noise * largest * factor.inverse_norm(Vector::Ones(size)) < 1)
    return {scales.asDiagonal() * factor.solve_many(scales.asDiagonal() * b), size, false};
  const Matrix unit = scales.asDiagonal() * materialize(InputDesign(false, scaled));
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
