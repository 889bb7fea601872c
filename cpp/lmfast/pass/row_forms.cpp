#include "lmfast/pass/row_forms.hpp"

#include "lmfast/kernel/products.hpp"

namespace lmfast {

Vector quadratic_forms(const Design& design, const Matrix& root, const Matrix& middle,
                       double floor) {
  Vector forms(design.rows());
  const Index width = 1 + (root.cols() / 2) + middle.cols();
  visit_blocks(design, {.products = 1, .width = width, .needs_panel = true}, [&](Block& block) {
    const PanelView<double> q = block.scratch(0, root.cols());
    kernel::multiply_triangular(block.panel(), root, q, block.lookahead());
    Vector values = q.cwiseAbs2().rowwise().sum();
    if (middle.size() > 0) {
      const PanelView<double> sandwiched = block.scratch(1, middle.cols());
      kernel::multiply(q, middle, sandwiched, block.lookahead());
      const Vector robust = sandwiched.cwiseAbs2().rowwise().sum();
      values = (robust.array() < floor * values.array()).select(kNaN, robust);
    }
    forms.segment(block.rows().first, block.rows().count) = values.head(block.rows().count);
  });
  return forms;
}

void blank_rows_outside(const Design& design, const Matrix& null, const Matrix& slack,
                        Vector& values) {
  visit_blocks(design, {.products = 2, .width = null.cols(), .needs_panel = true},
               [&](Block& block) {
                 const PanelView<double> images = block.scores(null);
                 const PanelView<double> bounds = block.scratch(1, null.cols());
                 block.panel() = block.panel().cwiseAbs();
                 block.multiply(slack, bounds);
                 for (Index k = 0; k < null.cols(); ++k) {
                   for (Index i = 0; i < block.rows().count; ++i) {
                     if (std::abs(images(i, k)) > bounds(i, k))
                       values[block.rows().first + i] = kNaN;
                   }
                 }
               });
}

}  // namespace lmfast
