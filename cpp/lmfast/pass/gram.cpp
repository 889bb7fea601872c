#include "lmfast/pass/gram.hpp"

#include "lmfast/kernel/products.hpp"
#include "lmfast/linalg/qr.hpp"

namespace lmfast {

Matrix gram(const Design& design, const Weights& weights, Precision precision) {
  if (Source* source = design.source()) return source->run<gram>(design, weights, precision);
  const BlockPlan plan(design, {.grams = 1, .precision = precision});
  const bool scaled = !weights.uniform() || precision == Precision::float32;
  Matrix total = reduce(plan.partition(), [&](RowRange task) {
    Matrix sum = Matrix::Zero(design.cols(), design.cols());
    Panel<> roots(plan.block_rows(), scaled ? 1 : 0);
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      if (scaled) weights.read_roots(rows, roots.col(0));
      block.add_gram(scaled ? roots.col(0) : nullptr, sum);
    });
    return sum;
  });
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
      Lookahead nothing;
      kernel::add_gram(block, sums.middleCols(group * cols, cols), nothing);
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
  const BlockPlan plan(design, {.products = 2, .squares = true});
  return reduce(plan.partition(), [&](RowRange task) {
    Matrix sum = Matrix::Zero(design.cols(), 2);
    Vector weight(plan.block_rows());
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      weights.read(rows, weight.data());
      const auto w = weight.head(padded(rows.count));
      block.add_cross(w, sum.col(0));
      block.square_values();
      block.add_cross(w, sum.col(1));
    });
    return sum;
  });
}

// Blocks merge into tasks and tasks into the total, so rounding grows as the fourth root of n.
Matrix triangular_factor(const Design& design, const Weights& weights) {
  if (Source* source = design.source())
    return source->run<triangular_factor, append_rows>(design, weights);
  const BlockPlan plan(design, {.grams = 1, .needs_panel = true});
  const auto summarize = [&](RowRange task) {
    Matrix triangle = Matrix::Zero(design.cols(), design.cols());
    Vector roots(plan.block_rows());
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      weights.read_roots(rows, roots.data());
      auto panel = block.panel().topRows(rows.count);
      panel.array().colwise() *= roots.head(rows.count).array();
      append_rows(triangle, panel);
      poll_for_cancellation();
    });
    return triangle;
  };
  return reduce(plan.partition(), summarize, append_rows);
}

Images images(const Design& design, const Weights& weights, const Matrix& directions) {
  if (Source* source = design.source()) return source->run<images>(design, weights, directions);
  const Index width = directions.cols();
  const BlockPlan plan(design, {.products = 2, .width = width});
  return reduce(plan.partition(), [&](RowRange task) {
    Images sum{Matrix::Zero(design.cols(), width), Vector::Zero(width)};
    Panel<> image(plan.block_rows(), width);
    Eigen::ArrayXd weight(plan.block_rows());
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      auto e = image.top(padded(rows.count));
      block.multiply(directions, e);
      weights.read(rows, weight.data());
      const auto w = weight.head(e.rows());
      for (Index k = 0; k < width; ++k) {
        sum.squares[k] += (w * e.col(k).array() * e.col(k).array()).sum();
        e.col(k).array() *= w;
      }
      block.add_cross(e, sum.cross);
    });
    return sum;
  });
}

Matrix cross(const Design& design, const Matrix& values) {
  const BlockPlan plan(design, {.products = 1, .width = values.cols()});
  return reduce(plan.partition(), [&](RowRange task) {
    Matrix sum = Matrix::Zero(design.cols(), values.cols());
    Panel<> part(plan.block_rows(), values.cols());
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      part.top(rows.count) = values.middleRows(rows.first, rows.count);
      block.add_cross(part.zero_padded(rows.count), sum);
    });
    return sum;
  });
}

}  // namespace lmfast
