// Rows less the means of their classes.
#pragma once

#include "lmfast/data/design.hpp"
#include "lmfast/data/labels.hpp"
#include "lmfast/generative/class_summary.hpp"

namespace lmfast {

class WithinClasses final : public Design {
 public:
  // `x` is read about `shifts`, and what is left of each mean is in `offsets`.
  WithinClasses(const Standardized& x, const ArrayView& y, const Weights& weights,
                const Matrix& shifts, const Matrix& offsets, const Matrix& variances)
      : Design(y.rows, x.values.cols, y.source()),
        x_(x),
        y_(y),
        weights_(weights),
        shifts_(shifts),
        offsets_(offsets),
        variances_(variances) {}

  void pack(RowRange range, MatrixRef out) const override {
    x_.pack(range, out.data(), out.outerStride());
    Indices labels(range.count);  // or −1 for a row of weight 0
    for (Index i = 0; i < range.count; ++i)
      labels[i] = weights_[range.first + i] > 0 ? static_cast<Index>(y_(range.first + i)) : -1;
    for (Index j = 0; j < cols(); ++j) {
      const double scale = x_.coordinates.scale[j];
      for (Index i = 0; i < range.count; ++i) {
        const Index k = labels[i];
        out(i, j) = k >= 0 && variances_(j, k) > 0
                        ? (out(i, j) - (shifts_(j, k) * scale)) - offsets_(j, k)
                        : 0;
      }
    }
  }

  void serialize(Writer& out) const override {
    out.construct<WithinClasses>(x_, y_, weights_, shifts_, offsets_, variances_);
  }

 private:
  const Standardized& x_;
  const ArrayView& y_;
  const Weights& weights_;
  const Matrix& shifts_;
  const Matrix& offsets_;
  const Matrix& variances_;
};

// Calls use(design, weights) for the rows of class k or, with k < 0, for all. A column is 0 in the
// classes where its `variances` are.
template <class Use>
void with_rows_within(const ClassSummary& classes, const ArrayView& x, const ArrayView& y,
                      const Weights& weights, const Matrix& variances, Index k, const Use& use) {
  const Standardized scaled{x, {Vector::Zero(x.cols), classes.scale}};
  const Matrix offsets = classes.shifted_means();
  const WithinClasses design(scaled, y, weights, classes.shifts, offsets, variances);
  if (k < 0) return use(design, weights);
  const Vector only = Vector::Unit(classes.totals.size(), k);
  use(design, *DerivedWeights(weights, RowValues::of<weights_by_class>(
                                           design.source(), design.rows(), 1, y, weights, only)));
}

}  // namespace lmfast
