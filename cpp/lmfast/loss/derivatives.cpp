#include "lmfast/loss/derivatives.hpp"

#include "lmfast/pass/gram.hpp"

namespace lmfast {

Derivatives derivatives(const Design& design, const SmoothLoss& loss, const ConstMatrixRef& params,
                        Curvature curvature, Precision precision) {
  const Index cols = design.cols();
  const Index grams = loss.grams(curvature);
  const BlockPlan plan(design, {.products = 2,
                                .width = loss.width(),
                                .grams = grams,
                                .precision = grams > 0 ? precision : Precision::float64});
  Derivatives total = reduce(plan.partition(), [&](RowRange task) {
    Derivatives sum{{}, Matrix::Zero(cols, loss.width()), Matrix::Zero(cols, grams * cols)};
    Panel<> scores(plan.block_rows(), loss.width());
    Panel<> roots(plan.block_rows(), grams);
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      auto z = scores.top(padded(rows.count));
      block.multiply(params, z);
      sum.totals += loss.differentiate(rows, z, curvature, roots.top(z.rows()));
      block.add_cross(z, sum.gradient);
      for (Index k = 0; k < grams; ++k)
        block.add_gram(roots.col(k), sum.hessian.middleCols(k * cols, cols));
    });
    return sum;
  });
  for (Index k = 0; k < grams; ++k) symmetrize(total.hessian.middleCols(k * cols, cols));
  if (curvature == Curvature::full) total.hessian = loss.hessian(std::move(total.hessian));
  return total;
}

}  // namespace lmfast
