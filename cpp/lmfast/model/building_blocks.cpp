#include "lmfast/model/building_blocks.hpp"

#include "lmfast/family/binomial.hpp"
#include "lmfast/family/softmax.hpp"
#include "lmfast/linalg/semidefinite.hpp"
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
  const Standardized given = Standardized::as_given(z);
  const Weights checked(z.rows, weights, "weights");
  Matrix result = gram(InputDesign(false, given), checked) / checked.scale();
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
  const Semidefinite system(unit, scales, (epsilon == kEpsilon ? 100 : 8) * epsilon);
  return {system.solve(b), system.rank(), system.orthogonal()};
}

Derivatives derivatives_of(const ArrayView& z, const ArrayView& y, const Matrix& params,
                           bool with_hessian) {
  require_rows(y, "y", z.rows);
  const Standardized given = Standardized::as_given(z);
  const auto of = [&](const Family& loss) {
    return derivatives(InputDesign(false, given), loss, params,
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
