#include "lmfast/pass/row_forms.hpp"

#include "lmfast/kernel/products.hpp"

namespace lmfast {
namespace {

Vector row_squares(const PanelView<double>& a) {
  Vector dots = Vector::Zero(a.rows());
  for (Index j = 0; j < a.cols(); ++j) dots += a.col(j).cwiseAbs2();
  return dots;
}

}  // namespace

Vector quadratic_forms(const Design& design, const Matrix& root, const Matrix& middle,
                       double floor) {
  Vector forms(design.rows());
  const BlockPlan plan(
      design, {.products = 1, .width = 1 + (root.cols() / 2) + middle.cols(), .needs_panel = true});
  for_each_task(plan.partition(), [&](RowRange task) {
    Panel<> white(plan.block_rows(), root.cols());
    Panel<> pulled(plan.block_rows(), middle.cols());
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      const PanelView<double> q = white.top(padded(rows.count));
      kernel::multiply_triangular(block.panel(), root, q, block.lookahead());
      Vector values = row_squares(q);
      if (middle.size() > 0) {
        kernel::multiply(q, middle, pulled.top(q.rows()), block.lookahead());
        const Vector robust = row_squares(pulled.top(q.rows()));
        values = (robust.array() < floor * values.array()).select(kNaN, robust);
      }
      forms.segment(rows.first, rows.count) = values.head(rows.count);
    });
  });
  return forms;
}

void blank_rows_outside(const Design& design, const Matrix& null, const Matrix& slack,
                        Vector& values) {
  const BlockPlan plan(design, {.products = 2, .width = null.cols(), .needs_panel = true});
  for_each_task(plan.partition(), [&](RowRange task) {
    Panel<> images(plan.block_rows(), null.cols());
    Panel<> bounds(plan.block_rows(), null.cols());
    Block block(plan);
    block.for_each(task, [&](RowRange rows) {
      block.multiply(null, images.top(padded(rows.count)));
      block.panel() = block.panel().cwiseAbs();
      block.multiply(slack, bounds.top(padded(rows.count)));
      for (Index k = 0; k < null.cols(); ++k) {
        for (Index i = 0; i < rows.count; ++i) {
          if (std::abs(images.col(k)[i]) > bounds.col(k)[i]) values[rows.first + i] = kNaN;
        }
      }
    });
  });
}

}  // namespace lmfast
