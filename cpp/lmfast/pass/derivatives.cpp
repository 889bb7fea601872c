#include "lmfast/pass/derivatives.hpp"

#include "lmfast/pass/gram.hpp"

namespace lmfast {

Derivatives derivatives(const Design& design, const Loss& loss, const ConstMatrixRef& params,
                        Curvature curvature, Precision precision) {
  if (Source* source = design.source())
    return source->run<derivatives>(design, loss, params, curvature, precision);
  const Index cols = design.cols();
  const Index grams = loss.grams(curvature);
  const Workload workload{2, loss.width(), grams, grams > 0 ? precision : Precision::float64};
  const auto zero = [&] {
    return Derivatives{{}, Matrix::Zero(cols, loss.width()), Matrix::Zero(cols, grams * cols)};
  };
  Derivatives total = sum_over_blocks(design, workload, zero, [&](Block& block, Derivatives& sum) {
    const PanelView<double> z = block.scores(params);
    const PanelView<double> roots = block.scratch(1, grams);
    sum.totals += loss.differentiate(block.rows(), z, curvature, roots);
    block.add_cross(z, sum.gradient);
    for (Index k = 0; k < grams; ++k)
      block.add_gram(roots.col(k).data(), sum.hessian.middleCols(k * cols, cols));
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
  const auto add = [&](Block& block, LossTotals& totals) {
    const RowRange rows = block.rows();
    const PanelView<double> scores = block.scores(params);
    const PanelView<double> roots = block.scratch(1, all.roots.cols());
    totals += loss.differentiate(rows, scores, curvature, roots);
    all.by_score.middleRows(rows.first, rows.count) = scores.topRows(rows.count);
    all.roots.middleRows(rows.first, rows.count) = roots.topRows(rows.count);
  };
  all.totals = sum_over_blocks(design, {1, loss.width()}, [] { return LossTotals{}; }, add);
  return all;
}

Vector losses_at(const Design& design, const Loss& loss, const Matrix& params) {
  if (Source* source = design.source()) return source->run<losses_at>(design, loss, params);
  const Index width = loss.width();
  const auto add = [&](Block& block, Matrix& sums) {
    const PanelView<double> all = block.scores(params);
    for (Index k = 0; k < sums.size(); ++k) {
      const PanelView<double> own = columns(all, k * width, width);
      sums(k) += loss.differentiate(block.rows(), own, Curvature::none, block.scratch(1, 0)).loss;
    }
  };
  return sum_over_blocks(design, {1, params.cols()}, zeros(params.cols() / width, 1), add);
}

Matrix raised_into_domain(const Design& design, const Family& family, Matrix params) {
  for (int doublings = 0; family.needs_positive_scores() && doublings < 64 &&
                          std::isinf(losses_at(design, family, params)[0]);
       ++doublings) {
    params(0) += std::ldexp(family.score_size(), doublings);
  }
  return params;
}

// Each term is a row's squared slope over its expected curvature.
double pearson_statistic(const Design& design, const Loss& loss, const Matrix& params) {
  if (Source* source = design.source()) return source->run<pearson_statistic>(design, loss, params);
  const auto add = [&](Block& block, double& sum) {
    const PanelView<double> slopes = block.scores(params);
    const PanelView<double> roots = block.scratch(1, 1);
    loss.differentiate(block.rows(), slopes, Curvature::expected, roots);
    sum += (slopes.col(0).array() / roots.col(0).array().max(1e-300)).square().sum();
  };
  return sum_over_blocks(design, {.products = 1, .other_work = 60}, [] { return 0.0; }, add);
}

Matrix misses(const Design& design, const Classifier& family, const Matrix& params) {
  Matrix all(design.rows(), family.classes());
  visit_blocks(design, {.products = 1, .width = params.cols()}, [&](Block& block) {
    const RowRange rows = block.rows();
    family.write_misses(rows, block.scores(params), all.middleRows(rows.first, rows.count));
  });
  return all;
}

}  // namespace lmfast
