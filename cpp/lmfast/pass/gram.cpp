#include "lmfast/pass/gram.hpp"

#include "lmfast/kernel/products.hpp"
#include "lmfast/linalg/qr.hpp"

namespace lmfast {

Matrix gram(const Design& design, const Weights& weights, Precision precision) {
  if (Source* source = design.source()) return source->run<gram>(design, weights, precision);
  const bool scaled = !weights.uniform() || precision == Precision::float32;
  const auto add = [&](Block& block, Matrix& sum) {
    double* roots = scaled ? block.scratch(0, 1).data() : nullptr;
    if (scaled) weights.read_roots(block.rows(), roots);
    block.add_gram(roots, sum);
  };
  Matrix total = sum_over_blocks(design, {.grams = 1, .precision = precision},
                                 zeros(design.cols(), design.cols()), add);
  symmetrize(total);
  return total;
}

// Each group's rows wait until they fill a block, so the data are still read in order.
Matrix grams_by_group(const Design& design, const Weights& weights, const ArrayView& groups,
                      Index count) {
  if (Source* source = design.source())
    return source->run<grams_by_group>(design, weights, groups, count);
  const Index cols = design.cols();
  const BlockPlan plan(design, {.grams = 1, .other_sums = (count - 1) * cols * cols});
  Matrix total = reduce(plan.partition(), [&](RowRange task) {
    Matrix sums = Matrix::Zero(cols, count * cols);
    Panel<> panel(plan.block_rows(), cols);
    Vector roots = Vector::Zero(plan.block_rows());
    std::vector<Indices> waiting(count);
    const auto flush = [&](Index group) {
      Indices& rows = waiting[group];
      design.pack_picked(rows, panel.top(count_of(rows)));
      const PanelView<double> block = panel.zero_padded(count_of(rows));
      if (!weights.uniform()) {
        for (Index i = 0; i < count_of(rows); ++i) roots[i] = std::sqrt(weights[rows[i]]);
        kernel::scale_rows(block, roots.data(), block);
      }
      kernel::add_gram(block, sums.middleCols(group * cols, cols));
      rows.clear();
    };
    for (Index row = task.first; row < task.end(); ++row) {
      const auto group = static_cast<Index>(groups(row));
      waiting[group].push_back(row);
      if (count_of(waiting[group]) == plan.block_rows()) flush(group);
    }
    for (Index group = 0; group < count; ++group) {
      if (!waiting[group].empty()) flush(group);
    }
    return sums;
  });
  for (Index group = 0; group < count; ++group) symmetrize(total.middleCols(group * cols, cols));
  return total;
}

Matrix column_moments(const Design& design, const Weights& weights) {
  if (Source* source = design.source()) return source->run<column_moments>(design, weights);
  const auto add = [&](Block& block, Matrix& sum) {
    PanelView<double> w = block.scratch(0, 1);
    weights.read(block.rows(), w.data());
    block.add_cross(w, sum.col(0));
    block.square_values();
    block.add_cross(w, sum.col(1));
  };
  return sum_over_blocks(design, {.products = 2, .squares = true}, zeros(design.cols(), 2), add);
}

// This is TSQR (Demmel, Grigori, Hoemmen and Langou, 2012). Blocks merge into tasks and tasks into
// the total, so rounding grows as the fourth root of n.
Matrix triangular_factor(const Design& design, const Weights& weights) {
  if (Source* source = design.source())
    return source->run<triangular_factor, append_rows>(design, weights);
  const auto add = [&](Block& block, Matrix& triangle) {
    PanelView<double> roots = block.scratch(0, 1);
    weights.read_roots(block.rows(), roots.data());
    kernel::scale_rows(block.panel(), roots.data(), block.panel());
    append_rows(triangle, block.panel().topRows(block.rows().count));
    poll_for_cancellation();
  };
  return sum_over_blocks(design, {.grams = 1, .needs_panel = true},
                         zeros(design.cols(), design.cols()), add, append_rows);
}

Images images(const Design& design, const Weights& weights, const Matrix& directions) {
  if (Source* source = design.source()) return source->run<images>(design, weights, directions);
  const Index width = directions.cols();
  const auto zero = [&] { return Images{Matrix::Zero(design.cols(), width), Vector::Zero(width)}; };
  return sum_over_blocks(
      design, {.products = 2, .width = width}, zero, [&](Block& block, Images& sum) {
        PanelView<double> e = block.scores(directions);
        PanelView<double> w = block.scratch(1, 1);
        weights.read(block.rows(), w.data());
        for (Index k = 0; k < width; ++k) {
          sum.squares[k] += (w.col(0).array() * e.col(k).array() * e.col(k).array()).sum();
          e.col(k).array() *= w.col(0).array();
        }
        block.add_cross(e, sum.cross);
      });
}

Matrix cross(const Design& design, const Matrix& values) {
  const Index width = values.cols();
  const auto add = [&](Block& block, Matrix& sum) {
    const auto [first, count] = block.rows();
    PanelView<double> part = block.scratch(0, width);
    part.topRows(count) = values.middleRows(first, count);
    part.bottomRows(part.rows() - count).setZero();
    block.add_cross(part, sum);
  };
  return sum_over_blocks(design, {.products = 1, .width = width}, zeros(design.cols(), width), add);
}

Matrix scores(const Design& design, const ConstMatrixRef& coef) {
  Matrix all(design.rows(), coef.cols());
  visit_blocks(design, {.products = 1, .width = coef.cols()}, [&](Block& block) {
    const auto [first, count] = block.rows();
    all.middleRows(first, count) = block.scores(coef).topRows(count);
  });
  return all;
}

}  // namespace lmfast
