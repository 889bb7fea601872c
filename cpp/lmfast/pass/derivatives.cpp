#include "lmfast/pass/derivatives.hpp"

#include "lmfast/pass/gram.hpp"
#include "lmfast/pass/scores.hpp"

namespace lmfast {

Derivatives derivatives(const Design& design, const Loss& loss, const ConstMatrixRef& params,
                        Curvature curvature, Precision precision) {
  if (Source* source = design.source())
    return source->run<derivatives>(design, loss, params, curvature, precision);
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

// A plain pass is bound by memory, or by the far slower reading of a source, and has a fixed cost.
double curvature_cost(const Design& design, const Loss& loss, Curvature curvature,
                      Precision precision, double factoring) {
  const auto rows = static_cast<double>(design.rows());
  const double cols = effective_cols(design);
  const auto width = static_cast<double>(loss.width());
  const double gram = (precision == Precision::float32 ? 0.28 : 0.55) * cols * (cols + 30);
  const double reading = design.source() != nullptr ? 200 : 8;
  const double plain = (cols * std::max(reading, 4 + (2 * width))) + (100 * width);
  return ((rows * gram * static_cast<double>(loss.grams(curvature))) + factoring) /
         ((rows * plain) + 3e4);
}

RowDerivatives row_derivatives(const Design& design, const Loss& loss, const Matrix& params,
                               Curvature curvature) {
  RowDerivatives all{
      {}, Matrix(design.rows(), loss.width()), Matrix(design.rows(), loss.grams(curvature))};
  const BlockPlan plan(design, {.products = 1, .width = loss.width()});
  all.totals = reduce(plan.partition(), [&](RowRange task) {
    LossTotals totals;
    Panel<> scores(plan.block_rows(), loss.width());
    Panel<> roots(plan.block_rows(), all.roots.cols());
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      const Index count = padded(rows.count);
      block.multiply(params, scores.top(count));
      totals += loss.differentiate(rows, scores.top(count), curvature, roots.top(count));
      all.by_score.middleRows(rows.first, rows.count) = scores.top(rows.count);
      all.roots.middleRows(rows.first, rows.count) = roots.top(rows.count);
    });
    return totals;
  });
  return all;
}

Vector losses_at(const Design& design, const Loss& loss, const Matrix& params) {
  if (Source* source = design.source()) return source->run<losses_at>(design, loss, params);
  const Index width = loss.width();
  const BlockPlan plan(design, {.products = 1, .width = params.cols()});
  return reduce(plan.partition(), [&](RowRange task) {
    Vector sums = Vector::Zero(params.cols() / width);
    Panel<> scores(plan.block_rows(), params.cols());
    Matrix no_roots;
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      const PanelView<double> all = scores.top(padded(rows.count));
      block.multiply(params, all);
      for (Index k = 0; k < sums.size(); ++k)
        sums[k] +=
            loss.differentiate(rows, columns(all, k * width, width), Curvature::none, no_roots)
                .loss;
    });
    return sums;
  });
}

Matrix misses(const Design& design, const Classifier& family, const Matrix& params) {
  Matrix all(design.rows(), family.classes());
  for_each_score_block(design, params, [&](RowRange rows, const PanelView<double>& scores) {
    family.write_misses(rows, scores, all.middleRows(rows.first, rows.count));
  });
  return all;
}

}  // namespace lmfast
